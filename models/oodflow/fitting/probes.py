"""Synthetic frames whose stored signals show whether a machine can reproduce a detector."""

import numpy as np

from oodflow.errors import UnavailableError
from oodflow.images.decode import Frame
from oodflow.scoring.signals import Values, space_of
from oodflow.storage.manifest import Manifest

_TOLERANCES = {"float32": (0.02, 0.002), "bfloat16": (0.5, 0.1), "int8": (1.0, 0.2)}
"""Shares of a signal's deviation, and of the probe's distance from its mean."""


def frames() -> list[Frame]:
    """Part of the stored format: never change them."""
    row, column, channel = np.indices((64, 64, 3))
    ramp = 2 * row + column + 20 * channel
    rings = ((row - 32) ** 2 + (column - 24) ** 2) // 4 % 256
    return [ramp.astype(np.uint8), rings.astype(np.uint8)]


def verify(manifest: Manifest, found: Values) -> None:
    precisions = {space.name: space.settings.get("precision", "float32") for space in manifest.spaces}
    for key, expected in manifest.probes.items():
        normal, (of_deviation, of_distance) = manifest.signals[key], _TOLERANCES[precisions[space_of(key)]]
        tolerance = of_deviation * normal.deviation + of_distance * np.abs(np.array(expected) - normal.mean)
        if not np.all(np.abs(found[key] - expected) <= tolerance):
            raise UnavailableError(
                f"this machine does not reproduce the detector: {key} of its test images is {found[key].round(4)}, "
                f"not {np.round(expected, 4)}. Its files, or the versions of torch or transformers, have changed"
            )
