"""Synthetic frames whose stored signals show whether a machine can reproduce a detector."""

import numpy as np
from PIL import Image

from oodflow.errors import UnavailableError
from oodflow.inputs.formats import vectors
from oodflow.inputs.formats.upright import Upright
from oodflow.inputs.frames import Frame
from oodflow.inputs.view import View
from oodflow.signals.kinds import Values, space_of
from oodflow.storage.manifest import Manifest

_TOLERANCES = {"float32": (0.02, 0.002), "float16": (0.3, 0.05), "bfloat16": (0.5, 0.1), "int8": (1.0, 0.2)}
"""Shares of a signal's deviation, and of the probe's distance from its mean."""
_CHANGED = "Its files, or the versions of torch or transformers, have changed"
UNREPEATABLE = "One of its networks gives other features each time, so choose another space"


def frames(view: View) -> list[Frame]:
    """Part of the stored format: never change them."""
    if view.vectors:
        return [vectors.as_frame(np.cos(step * np.arange(view.usual_size[0])).astype(np.float32)) for step in (1, 2)]
    row, column, channel = np.indices((64, 64, 3))
    ramp = 2 * row + column + 20 * channel
    rings = ((row - 32) ** 2 + (column - 24) ** 2) // 4 % 256
    small = View(resolution=128 if view.resolution else None)
    return [small.frame(Upright.of(Image.fromarray(pixels.astype(np.uint8)))) for pixels in (ramp, rings)]


def verify(manifest: Manifest, found: Values, cause: str = _CHANGED) -> None:
    precisions = {space.name: space.settings.get("precision", "float32") for space in manifest.spaces}
    for part in manifest.scorers:
        spaces = part.settings["spaces"]
        precisions["+".join(spaces)] = max((precisions[space] for space in spaces), key=_TOLERANCES.__getitem__)
    for key, expected in manifest.probes.items():
        normal = manifest.signals[key]
        of_deviation, of_distance = _TOLERANCES[precisions[space_of(key)]]
        tolerance = of_deviation * normal.deviation + of_distance * np.abs(np.array(expected) - normal.mean)
        if not np.all(np.abs(found[key] - expected) <= tolerance):
            raise UnavailableError(
                f"this machine does not reproduce the detector: {key} of its test images is {found[key].round(4)}, "
                f"not {np.round(expected, 4)}. {cause}"
            )
