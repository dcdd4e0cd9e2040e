"""Synthetic frames whose stored signals show whether a machine can reproduce a detector."""

import numpy as np

from oodflow.errors import UnavailableError
from oodflow.images.decode import Frame
from oodflow.scoring.signals import Values
from oodflow.scoring.statistics import Statistics


def frames() -> list[Frame]:
    """Part of the stored format: never change them."""
    row, column, channel = np.indices((64, 64, 3))
    ramp = 2 * row + column + 20 * channel
    rings = ((row - 32) ** 2 + (column - 24) ** 2) // 4 % 256
    return [ramp.astype(np.uint8), rings.astype(np.uint8)]


def verify(stored: dict[str, list[float]], found: Values, statistics: dict[str, Statistics]) -> None:
    for key, expected in stored.items():
        tolerance = 0.02 * statistics[key].deviation + 2e-3 * np.abs(np.array(expected) - statistics[key].mean)
        if not np.all(np.abs(found[key] - expected) <= tolerance):
            raise UnavailableError(
                f"this machine does not reproduce the detector: {key} of its test images is {found[key].round(4)}, "
                f"not {np.round(expected, 4)}. Its files, or the versions of torch or transformers, have changed"
            )
