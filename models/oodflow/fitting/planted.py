"""What a detector can catch, measured on flaws that are planted on its held-out images."""

from dataclasses import replace

import numpy as np
import scipy

from oodflow.fitting.summary import PlantedFlaws
from oodflow.fitting.trainer import HeldOut, Trainer
from oodflow.fitting.variants import read_again
from oodflow.inputs.frames import Frame
from oodflow.inputs.view import CELL
from oodflow.scoring.fusion import Fusion

_IMAGES = 8
_WIDTHS = (1, 2, 4)
"""In widths of the smallest flaw that the detector can hope to see."""
CONTRAST = 60
"""In grey levels."""


def catch_rates(trainer: Trainer, held_out: HeldOut, fusion: Fusion, threshold: float) -> list[PlantedFlaws]:
    """Only the patches are scored again, so a spot that the whole image would give away counts as missed."""
    view = trainer.view
    if not view.smallest_flaw or not any(encoder.has_patches for encoder in trainer.encoders.values()):
        return []
    examples = trainer.split.calibrated[:: max(1, len(trainer.split.calibrated) // _IMAGES)][:_IMAGES]
    frames = read_again(examples, view)
    random = np.random.default_rng([trainer.config.seed, 2])
    flawed = [_with_spot(frame, times * CELL // 2, random) for times in _WIDTHS for frame in frames]
    plain = held_out[examples * len(_WIDTHS)]
    values = trainer.patch_values(flawed, examples * len(_WIDTHS), trainer.checkpoints.begin("planted flaws"))
    caught = fusion.untaught_scores(replace(plain, values=plain.values | values)) > threshold
    return [
        PlantedFlaws(width=times * view.smallest_flaw, planted=len(examples), caught=int(own.sum()))
        for times, own in zip(_WIDTHS, caught.reshape(len(_WIDTHS), -1), strict=True)
    ]


def _with_spot(frame: Frame, width: int, random: np.random.Generator) -> Frame:
    """A soft round spot, dark on a light place and light on a dark one. Busy places, which show the part, get more."""
    pixels = frame.in_detail().astype(np.float32)
    grey = pixels.mean(2)
    busy = scipy.ndimage.uniform_filter(np.abs(grey - scipy.ndimage.uniform_filter(grey, 5)), CELL) + 0.01
    chances = (busy.astype(float) ** 2 * frame.visible_cells(*grey.shape)).ravel()
    row, column = np.unravel_index(random.choice(chances.size, p=chances / chances.sum()), grey.shape)
    rows, columns = np.indices(grey.shape)
    cover = (width / 2 + 0.5 - np.hypot(rows - row, columns - column)).clip(0, 1)
    change = -CONTRAST if np.average(grey, weights=cover) > 100 else CONTRAST
    return replace(frame, detail=(pixels + change * cover[..., None]).clip(0, 255).astype(np.uint8))
