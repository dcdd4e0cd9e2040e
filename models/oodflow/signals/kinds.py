"""Each kind of number that a detector reports: its name, direction, family and words. Needs no torch."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from oodflow.space_names import PERCEPTUAL_AE, PIXEL_AE, PIXELS

Values = dict[str, np.ndarray]
"""N numbers under each key, `SPACE/KIND`."""
Family = Literal["patches", "image", "quality"]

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

    family: Family = "image"
    least_spread: float = 1e-9
    """A change smaller than this is never remarkable, however still the camera is."""
    low_is_strange: bool = False


LIKELIHOOD = SignalKind("likelihood", "a less familiar subject", "a more familiar subject", "image", 1.0, True)
NEIGHBOURS = SignalKind("neighbours", "closer to known images", "further from any known image", "image", 1e-5)
PATCHES = SignalKind("patches", "more familiar regions", "a less familiar region", "patches", 0.02)
COUNT = SignalKind("count", "a more usual mix of parts", "a less usual mix of parts", "image", 0.2)
PROFILE = SignalKind(
    "profile",
    "a less usual mix of coarse and fine structure",
    "a more usual mix of coarse and fine structure",
    "quality",
    least_spread=1.0,
    low_is_strange=True,
)
PALETTE = SignalKind("palette", "a more usual mix of colours", "a less usual mix of colours", "quality", 0.5)
ARRANGEMENT = SignalKind("arrangement", "more in its usual place", "something less in its usual place", "quality", 0.2)
BLANK = SignalKind("blank", "fewer blank patches", "a blanker patch", "quality", 0.2)
SEAMS = SignalKind("seams", "fewer blocks and seams", "more blocks or seams", "quality", 0.3)
LIKENESS = SignalKind("likeness", "less like a known defect", "more like a known defect")
TAUGHT = f"taught/{LIKENESS.name}"
"""The key of what known defects add to a score."""

_SIGNALS = (LIKELIHOOD, NEIGHBOURS, PATCHES, COUNT, PROFILE, PALETTE, ARRANGEMENT, BLANK, SEAMS, LIKENESS)
_MEASUREMENTS = (
    Kind("brightness", "darker", "brighter"),
    Kind("highlights", "darker highlights", "brighter highlights"),
    Kind("contrast", "less contrast", "more contrast"),
    Kind("detail", "less fine detail", "more fine detail or noise"),
    Kind("noise", "less grain and fine detail", "more noise"),
    Kind("colour", "less colour", "more colour"),
)
_KINDS = {kind.name: kind for kind in (*_SIGNALS, *_MEASUREMENTS)}


def key_of(space: str, kind: Kind | str) -> str:
    return f"{space}/{kind if isinstance(kind, str) else kind.name}"


def space_of(key: str) -> str:
    return key.rpartition("/")[0]


def kind_of(key: str) -> Kind:
    """A signal that has no words here gets plain ones."""
    name = key.rpartition("/")[2]
    return _KINDS.get(name) or SignalKind(name, f"a lower {name}", f"a higher {name}")


def is_pixel_space(space: str) -> bool:
    return space.partition(":")[0] in _PIXEL_SPACES


def comparative(key: str, higher: bool) -> str:
    kind = kind_of(key)
    if kind is LIKELIHOOD and is_pixel_space(space_of(key)):
        return _PIXEL_LIKELIHOOD[higher]
    return kind.higher if higher else kind.lower
