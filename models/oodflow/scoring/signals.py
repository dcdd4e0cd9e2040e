"""The kinds of number that spaces report, and how much say each has in the score."""

import numpy as np

from oodflow.spaces.names import PIXEL_AE

LIKELIHOOD, PROFILE, NEIGHBOURS, PATCHES = "likelihood", "profile", "neighbours", "patches"
SIGNALS = (LIKELIHOOD, PROFILE, NEIGHBOURS, PATCHES)
"""These make the score. Any other kind is a measurement, which only reasons and drift use."""
LOW_IS_STRANGE = (LIKELIHOOD, PROFILE)

Values = dict[str, np.ndarray]
"""N numbers under each key, `SPACE/KIND`."""

_MINOR_SAY = 0.1


def key_of(space: str, kind: str) -> str:
    return f"{space}/{kind}"


def space_of(key: str) -> str:
    return key.rpartition("/")[0]


def kind_of(key: str) -> str:
    return key.rpartition("/")[2]


def weights(keys: list[str]) -> dict[str, float]:
    """Shares of the false-alarm budget, summing to one.

    They are equal, except that the `pixel-ae` likelihood steps back beside a pretrained space. Both judge what an image
    shows, and the likelihood of pixels prefers any simple image to a normal one.
    """
    says = {key: 1.0 for key in keys if kind_of(key) in SIGNALS}
    if (pixels := key_of(PIXEL_AE, LIKELIHOOD)) in says and any(space_of(key) != PIXEL_AE for key in says):
        says[pixels] = _MINOR_SAY
    return {key: say / sum(says.values()) for key, say in says.items()}
