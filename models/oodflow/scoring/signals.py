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

    They are equal but for the `pixel-ae` likelihood: it prefers simple images to normal ones, and the profile already
    holds the code's energy.
    """
    says = {key: _MINOR_SAY if key == key_of(PIXEL_AE, LIKELIHOOD) else 1.0 for key in keys if kind_of(key) in SIGNALS}
    return {key: say / sum(says.values()) for key, say in says.items()}
