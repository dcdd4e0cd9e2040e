"""Each kind of number that a space reports: its name, direction, weight and words. Needs no torch."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from oodflow.encoders.names import PERCEPTUAL_AE, PIXEL_AE, PIXELS, parse

Values = dict[str, np.ndarray]
"""N numbers under each key, `SPACE/KIND`."""

_PIXEL_SAY_ALONE, _PIXEL_SAY_BESIDE = 0.4, 0.02
_FULL_SAY_IMAGES = 2000
_PIXEL_SPACES = (PIXEL_AE, PIXELS, PERCEPTUAL_AE)
_PIXEL_LIKELIHOOD = ("less likely shapes and shading", "simpler shapes and shading")


@dataclass(frozen=True)
class Kind:
    name: str
    lower: str
    higher: str
    """Words that "than normal images" can follow."""


@dataclass(frozen=True)
class SignalKind(Kind):
    """These make the score. Any other kind is a measurement, which only reasons and drift use."""

    say: float
    """Its share of the false alarms, before the shares are made to add up to one."""
    tail: float
    """The shape of the tail that is assumed where too few images show it. A larger one is heavier."""
    least_reach: float = 1e-9
    """A change smaller than this is never remarkable."""
    low_is_strange: bool = False
    is_density: bool = False
    """A density tells only that an image is strange, so its reason is put in a measurement's words if one fits."""
    is_specialist: bool = False
    """It watches for one kind of fault, which drives it far. So it needs little say, and counts double out there."""


def _specialist(name: str, lower: str, higher: str, say: float, least_reach: float) -> SignalKind:
    return SignalKind(name, lower, higher, say, tail=0.35, least_reach=least_reach, is_specialist=True)


LIKELIHOOD = SignalKind(
    "likelihood", "a less familiar subject", "a more familiar subject", 0.1, 0.5, low_is_strange=True, is_density=True
)
PROFILE = SignalKind(
    "profile",
    "a less usual mix of coarse and fine structure",
    "a more usual mix of coarse and fine structure",
    say=0.08,
    tail=0.5,
    low_is_strange=True,
    is_density=True,
    is_specialist=True,
)
NEIGHBOURS = SignalKind("neighbours", "closer to known images", "further from any known image", say=1, tail=0.35)
PATCHES = SignalKind("patches", "more familiar regions", "a less familiar region", say=3, tail=0.1)
COUNT = _specialist("count", "a more usual number of each part", "a less usual number of some part", 0.3, 0.5)
PALETTE = _specialist("palette", "a more usual mix of colours", "a less usual mix of colours", 0.002, 0.5)
ARRANGEMENT = _specialist("arrangement", "more in its usual place", "something less in its usual place", 0.01, 0.2)
BLANK = _specialist("blank", "fewer blank patches", "a blanker patch", 0.01, 0.2)
SEAMS = _specialist("seams", "fewer blocks and seams", "more blocks or seams", 0.03, 0.3)
LIKENESS = SignalKind("likeness", "less like a known defect", "more like a known defect", 0.5, 0.15, least_reach=0.01)

SIGNALS = {
    kind.name: kind
    for kind in (LIKELIHOOD, PROFILE, NEIGHBOURS, PATCHES, COUNT, PALETTE, ARRANGEMENT, BLANK, SEAMS, LIKENESS)
}
_MEASUREMENTS = (
    Kind("brightness", "darker", "brighter"),
    Kind("highlights", "darker highlights", "brighter highlights"),
    Kind("contrast", "less contrast", "more contrast"),
    Kind("detail", "less fine detail", "more fine detail or noise"),
    Kind("noise", "less grain and fine detail", "more noise"),
    Kind("colour", "less colour", "more colour"),
)
_KINDS = {kind.name: kind for kind in (*SIGNALS.values(), *_MEASUREMENTS)}


def key_of(space: str, kind: Kind | str) -> str:
    return f"{space}/{kind if isinstance(kind, str) else kind.name}"


def space_of(key: str) -> str:
    return key.rpartition("/")[0]


def kind_of(key: str) -> Kind:
    return _KINDS[key.rpartition("/")[2]]


def signals_among(keys: Iterable[str]) -> dict[str, SignalKind]:
    return {key: kind for key in keys if isinstance(kind := kind_of(key), SignalKind)}


def comparative(key: str, higher: bool) -> str:
    if (kind := kind_of(key)) is LIKELIHOOD and parse(space_of(key))[0] in _PIXEL_SPACES:
        return _PIXEL_LIKELIHOOD[higher]
    return kind.higher if higher else kind.lower


def weights(keys: Iterable[str], training_images: int) -> dict[str, float]:
    """Shares of the false-alarm budget, summing to one.

    The `pixel-ae` likelihood has less, since it prefers any simple image to a normal one, and less still beside a
    pretrained space, which judges better what an image shows. Beside patches, of which each image gives hundreds, the
    signals that judge the subject earn their say with the number of images.
    """
    kinds = signals_among(keys)
    earned = min(1, training_images / _FULL_SAY_IMAGES) if PATCHES in kinds.values() else 1
    says = {key: kind.say * (earned if kind in (LIKELIHOOD, NEIGHBOURS) else 1) for key, kind in kinds.items()}
    if (pixels := key_of(PIXEL_AE, LIKELIHOOD)) in says:
        says[pixels] *= _PIXEL_SAY_ALONE if all(space_of(key) == PIXEL_AE for key in says) else _PIXEL_SAY_BESIDE
    return {key: say / sum(says.values()) for key, say in says.items()}
