"""A warning, before any training, that a fit will take hours or days."""

import logging
import time
from collections.abc import Callable
from functools import partial

import torch

from oodflow.flows.paper import straight_path
from oodflow.flows.paper.networks import new_field
from oodflow.images.decode import Frame
from oodflow.plan import Plan
from oodflow.spaces.base import Space
from oodflow.spaces.fixed import FixedSpace

_HOUR, _DAY = 3600, 86_400
_EVALUATIONS = 100
"""Of the field, for one likelihood."""

log = logging.getLogger(__name__)


def warn_if_long(training: dict[Space, list[Frame]], held_out: int, plan: Plan) -> None:
    seconds = sum(_seconds(space, frames, held_out, plan) for space, frames in training.items())
    if seconds > 2 * _HOUR:
        log.warning(
            "This fit will take about %s on this hardware. A GPU, fewer images%s would shorten it.",
            f"{seconds / _DAY:,.0f} days" if seconds > 2 * _DAY else f"{seconds / _HOUR:.0f} hours",
            ", fewer epochs, a smaller width or the fast recipe" if plan.paper else " or another space",
        )


def _seconds(space: Space, frames: list[Frame], held_out: int, plan: Plan) -> float:
    """Of the two things that can take so long: a large fixed encoder, and the paper's flow."""
    if not (plan.paper or isinstance(space, FixedSpace)):
        return 0.0
    shape = space.feature_shape(frames)
    # Finding the shape takes a pretrained encoder one image.
    seconds = (len(frames) + held_out) * _timed(partial(space.feature_shape, frames[:1]))
    if plan.paper:
        settings = space.paper_hyperparameters.under(plan)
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
