"""The kinds of number that spaces report, and how much say each has in the score."""

import numpy as np

from oodflow.spaces.names import PIXEL_AE

LIKELIHOOD, PROFILE, NEIGHBOURS, PATCHES = "likelihood", "profile", "neighbours", "patches"
SIGNALS = (LIKELIHOOD, PROFILE, NEIGHBOURS, PATCHES)
"""These make the score. Any other kind is a measurement, which only reasons and drift use."""
LOW_IS_STRANGE = (LIKELIHOOD, PROFILE)

Values = dict[str, np.ndarray]
"""N numbers under each key, `SPACE/KIND`."""

_PIXEL_SAY_ALONE, _PIXEL_SAY_BESIDE = 0.5, 0.1
_HALF_SAY_IMAGES = 1000


def key_of(space: str, kind: str) -> str:
    return f"{space}/{kind}"


def space_of(key: str) -> str:
    return key.rpartition("/")[0]


def kind_of(key: str) -> str:
    return key.rpartition("/")[2]


def weights(keys: list[str], training_images: int) -> dict[str, float]:
    """Shares of the false-alarm budget, summing to one.

    A signal of the whole image earns its say with the number of training images. `patches` has its say from the start,
    since each image gives it hundreds of examples. The `pixel-ae` likelihood has less, since it prefers any simple
    image to a normal one, and less still beside a pretrained space, which judges better what an image shows.
    """
    earned = training_images / (training_images + _HALF_SAY_IMAGES)
    says = {key: 1.0 if kind_of(key) == PATCHES else earned for key in keys if kind_of(key) in SIGNALS}
    if (pixels := key_of(PIXEL_AE, LIKELIHOOD)) in says:
        says[pixels] *= _PIXEL_SAY_ALONE if all(space_of(key) == PIXEL_AE for key in says) else _PIXEL_SAY_BESIDE
    return {key: say / sum(says.values()) for key, say in says.items()}
