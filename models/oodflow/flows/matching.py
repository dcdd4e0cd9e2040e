"""Conditional flow matching on the path y(a) = cos(a) noise + sin(a) data."""

import copy

import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from oodflow.flows.field import Field
from oodflow.flows.likelihood import DATA_ANGLE, log_likelihood
from oodflow.runtimes.training import Stage, Tally

_BATCH = 256
_LEAST_BATCH = 64
_LEARNING_RATE = 1e-3
_MOST_STEPS = 6000
_FEW_POINTS = 400
_MOST_STEPS_WITH_FEW = 125
"""Such a flow is trained once for each fold, and has seen each point about a hundred times by then."""
_PATIENCE = 3
_LEAST_GAIN = 0.002
"""Nats that a checkpoint must add to be the new best."""
_VALIDATION_POINTS = 1000
_VALIDATION_GRID = 6


def train(field: Field, training: Tensor, validation: Tensor, blur: Tensor, stage: Stage) -> bool:
    """Leave in `field` the checkpoint with the best validation likelihood, and tell whether that beat the start.

    The sets are whitened, N x width. Noise of deviation `blur` fills the directions in which the data is flat, where
    the flow would otherwise squeeze without end.
    """
    validation = validation[:_VALIDATION_POINTS]
    learner = copy.deepcopy(field)
    average = copy.deepcopy(field)
    optimiser = torch.optim.AdamW(learner.parameters(), _LEARNING_RATE, weight_decay=0.01, fused=True)
    interval = min(250, max(25, len(training) // 20))
    batch = min(_BATCH, max(_LEAST_BATCH, len(training)))
    start = float(log_likelihood(field, validation, 0).mean())
    tally = Tally(best=start)
    most = _MOST_STEPS_WITH_FEW if len(training) < _FEW_POINTS else _MOST_STEPS
    for step in stage.steps(most, tally, optimiser, learner, average, field):
        data = training[torch.randint(len(training), (batch,), device=training.device)]
        optimiser.zero_grad()
        _loss(learner, data + blur * torch.randn_like(data)).backward()
        optimiser.step()
        decay = min(0.998, step / (step + 9))
        get_ema_multi_avg_fn(decay)(list(average.parameters()), list(learner.parameters()), None)
        if step % interval:
            continue
        with torch.no_grad():
            held_out = float(log_likelihood(average, validation, _VALIDATION_GRID).mean())
        tally.stale += 1
        if held_out > tally.best + _LEAST_GAIN:
            tally.best = held_out
            tally.stale = 0
            field.load_state_dict(average.state_dict())
        tally.stopped = tally.stale >= _PATIENCE
    return tally.best > start


def _loss(field: Field, data: Tensor) -> Tensor:
    angle = torch.rand(len(data), 1, device=data.device) * DATA_ANGLE
    noise = torch.randn_like(data)
    cos, sin = angle.cos(), angle.sin()
    return (field(angle, cos * noise + sin * data) - (cos * data - sin * noise)).square().mean()
