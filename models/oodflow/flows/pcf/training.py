"""The loss of a principal component flow, and the loop that all of these flows train in."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn

from oodflow.flows.pcf.contours import exact_twin, probed_twin
from oodflow.flows.pcf.flow import Flow
from oodflow.flows.whitening import standard_normal_log_density
from oodflow.runtimes.training import Stage, Tally

ALPHA = 5.0
_EXACT_UP_TO = 4
_WARM_UP_STEPS = 50
_CHECKS = 20
_PATIENCE = 5

_Model = TypeVar("_Model", bound=nn.Module)


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int = 512
    learning_rate: float = 3e-3
    noise: float = 0.0
    """Added to the data, which gives a thin manifold a density."""


def loss(flow: Flow, points: Tensor, alpha: float = ALPHA, exact: bool = False) -> Tensor:
    """-log p(x) - alpha times the twin, for each point. At alpha 0 it trains a plain flow."""
    if not alpha:
        return -flow.log_density(points)
    twin_of = exact_twin if exact or points.shape[1] <= _EXACT_UP_TO else probed_twin
    latents, log_determinant, twin = twin_of(flow, points)
    return -standard_normal_log_density(latents) - log_determinant - alpha * twin


def easing_in(alpha: float) -> Callable[[Flow, Tensor, float], Tensor]:
    """The penalty grows over the first half of a run. At full weight it would stop the flow from finding the shape."""
    return lambda flow, points, progress: loss(flow, points, alpha * min(1, 2 * progress) ** 2)


def train(
    model: _Model,
    losses: Callable[[_Model, Tensor, float], Tensor],
    data: Tensor,
    schedule: Schedule,
    stage: Stage,
    held_out_loss: Callable[[_Model], float] | None = None,
) -> None:
    """`losses` is also told the share of the run that is done.

    Given `held_out_loss`, `model` ends as the best checkpoint, its start included, and a run that stalls is stopped.
    """
    learner = copy.deepcopy(model) if held_out_loss else model
    optimiser = torch.optim.Adam(learner.parameters(), betas=(0.9, 0.99), fused=True)
    tally = Tally(best=held_out_loss(model) if held_out_loss else 0.0)
    for step in stage.steps(schedule.steps, tally, optimiser, learner, model):
        progress = (step - 1) / schedule.steps
        optimiser.param_groups[0]["lr"] = schedule.learning_rate * min(step / _WARM_UP_STEPS, 1, 2 * (1 - progress))
        points = data[torch.randint(len(data), (schedule.batch_size,), device=data.device)]
        optimiser.zero_grad()
        losses(learner, points + schedule.noise * torch.randn_like(points), step / schedule.steps).mean().backward()
        if nn.utils.clip_grad_norm_(learner.parameters(), 2.0, foreach=True).isfinite():
            optimiser.step()
        if held_out_loss is None or step % max(1, schedule.steps // _CHECKS):
            continue
        tally.stale += 1
        if (found := held_out_loss(learner)) < tally.best:
            tally.best, tally.stale = found, 0
            model.load_state_dict(learner.state_dict())
        tally.stopped = tally.stale >= _PATIENCE
