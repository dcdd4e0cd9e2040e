"""A warning, before any training, that a fit will take hours or days."""

import logging
import time
from collections.abc import Callable

import torch

from oodflow.config import FitConfig
from oodflow.encoders.pixel_ae import PixelAeEncoder
from oodflow.fitting import observing
from oodflow.fitting.split import Split
from oodflow.fitting.training import training_set
from oodflow.flows.paper import straight_path
from oodflow.flows.paper.density import PaperDensity
from oodflow.flows.paper.networks import new_field
from oodflow.inputs.view import View
from oodflow.runtimes.training import Stage
from oodflow.spaces.space import Space

_HOUR, _DAY = 3600, 86_400
_EVALUATIONS = 100
"""Of the field, for one likelihood."""

log = logging.getLogger(__name__)


def warn_if_long(spaces: list[Space], view: View, split: Split, plan: FitConfig) -> None:
    seconds = sum(_seconds(space, view, split, plan) for space in spaces)
    if seconds > 2 * _HOUR:
        log.warning(
            "This fit will take about %s on this hardware. A GPU, fewer images%s would shorten it.",
            f"{seconds / _DAY:,.0f} days" if seconds > 2 * _DAY else f"{seconds / _HOUR:.0f} hours",
            ", fewer epochs, a smaller width or the fast recipe"
            if plan.paper
            else ", a lower resolution or another preset",
        )


def _seconds(space: Space, view: View, split: Split, plan: FitConfig) -> float:
    """Of the two things that can take so long: a large fixed encoder, and the paper's flow."""
    frames, held_out, seconds = training_set(space, split, plan), len(split.validation) + len(split.calibration), 0.0
    if not isinstance(space.encoder, PixelAeEncoder):
        # The first image also pays for setting the network up.
        each = min(_timed(lambda: observing.read(space, view, frames[:1], Stage(), signals=False)) for _ in range(2))
        seconds += (len(frames) + held_out) * each
    if isinstance(space.density, PaperDensity):
        shape, settings = space.settings["shape"], space.density.hyperparameters
        rows = settings.batch_size if space.device.type == "cuda" or len(shape) == 1 else 8
        field, data = new_field(shape, settings.width).to(space.device), torch.randn(rows, *shape, device=space.device)

        def step() -> None:
            (loss := straight_path.loss(field, data.flatten(1))).backward()
            loss.item()  # waits for a GPU

        step()
        seconds += (len(frames) * settings.epochs + held_out * _EVALUATIONS) * _timed(step) / rows
    return seconds


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
