"""One architecture and one schedule for all data in two and three dimensions."""

import math
from contextlib import nullcontext

import torch
from torch import Tensor

from oodflow.flows.pcf import training
from oodflow.flows.pcf.flow import Flow
from oodflow.runtimes.training import Stage
from parts import bench
from parts.pcf.compiled import compiled

POINTS = 200_000
_HELD_OUT = 10_000
_LAYERS = 10
_ROUNDS = (1000, 2000, 4000, 8000)
_WORTHWHILE_NATS = 0.03


def fitted(points: Tensor, alpha: float, quick: bool, noise: float = 0.0) -> Flow:
    """Each round goes on from the last with twice the steps, until one gains little on held-out points."""
    torch.manual_seed(0)
    flow, best = Flow(points.shape[1], _LAYERS), math.inf
    flow.start_at(points.mean(0), points.var(0).mean().sqrt())
    held_out = points[:_HELD_OUT] + noise * torch.randn_like(points[:_HELD_OUT])
    for steps in (100,) if quick else _ROUNDS:
        schedule = training.Schedule(steps, learning_rate=4e-3, noise=noise)
        with nullcontext() if quick else compiled(flow):
            training.train(flow, training.easing_in(alpha), points[_HELD_OUT:], schedule, Stage())
        with torch.no_grad():
            loss = float(training.loss(flow, held_out, alpha).mean())
        bench.say("round", {"alpha": alpha, "steps": steps, "loss": loss})
        if best - loss < _WORTHWHILE_NATS:
            break
        best = loss
    return flow
