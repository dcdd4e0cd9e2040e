"""Conditional flow matching on the path y(a) = cos(a) noise + sin(a) data."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from oodflow.flows.field import Field
from oodflow.flows.likelihood import DATA_ANGLE, log_likelihood

_BATCH = 256
_LEARNING_RATE = 1e-3
_MOST_STEPS = 6000
_PATIENCE = 3
_LEAST_GAIN = 0.002
"""Nats that a checkpoint must add to be the new best."""
_VALIDATION_POINTS = 1000
_VALIDATION_GRID = 6


def train(field: Field, training: Tensor, validation: Tensor, blur: Tensor, report: Callable[[int, int], None]) -> bool:
    """Leave in `field` the checkpoint with the best validation likelihood, and tell whether that beat the start.

    The sets are whitened, N x width. Noise of deviation `blur` fills the directions in which the data is flat, where
    the flow would otherwise squeeze without end.
    """
    validation = validation[:_VALIDATION_POINTS]
    learner, average = copy.deepcopy(field), copy.deepcopy(field)
    optimiser = torch.optim.AdamW(learner.parameters(), _LEARNING_RATE, weight_decay=0.01, fused=True)
    interval = min(250, max(25, len(training) // 20))
    start = best = float(log_likelihood(field, validation, 0).mean())
    stale = 0
    for step in range(1, _MOST_STEPS + 1):
        data = training[torch.randint(len(training), (_BATCH,), device=training.device)]
        optimiser.zero_grad()
        _loss(learner, data + blur * torch.randn_like(data)).backward()
        optimiser.step()
        decay = min(0.998, step / (step + 9))
        get_ema_multi_avg_fn(decay)(list(average.parameters()), list(learner.parameters()), None)
        report(step, _MOST_STEPS)
        if step % interval:
            continue
        with torch.no_grad():
            held_out = float(log_likelihood(average, validation, _VALIDATION_GRID).mean())
        if held_out > best + _LEAST_GAIN:
            best, stale = held_out, 0
            field.load_state_dict(average.state_dict())
        elif (stale := stale + 1) >= _PATIENCE:
            break
    return best > start


def _loss(field: Field, data: Tensor) -> Tensor:
    angle = torch.rand(len(data), 1, device=data.device) * DATA_ANGLE
    noise = torch.randn_like(data)
    cos, sin = angle.cos(), angle.sin()
    return (field(angle, cos * noise + sin * data) - (cos * data - sin * noise)).square().mean()
