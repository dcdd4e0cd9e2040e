"""Log-likelihood by integrating the flow's ODE on a fixed grid, so that it depends on the point alone."""

import math

import torch
from torch import Tensor

from oodflow.flows.field import Field
from oodflow.flows.whitening import standard_normal_log_density

DATA_ANGLE = math.pi / 2
_GRIDS = (2, 3, 4, 6, 8, 12, 16, 24, 32)


def log_likelihood(field: Field, points: Tensor, steps: int, coupling: Tensor | None = None) -> Tensor:
    """log p(y) = log N(y(0)) - the integral of div v from 0 to pi/2, by RK4 from the data back to the noise."""
    if steps == 0:
        return standard_normal_log_density(points)
    coupling = field.coupling() if coupling is None else coupling
    step = -DATA_ANGLE / steps
    angles = torch.linspace(DATA_ANGLE, 0, 2 * steps + 1, dtype=points.dtype, device=points.device)
    change = points.new_zeros(len(points), dtype=torch.float64)
    for index in range(0, 2 * steps, 2):
        start, middle, end = angles[index : index + 3]
        v1, div1 = field.with_divergence(start, points, coupling)
        v2, div2 = field.with_divergence(middle, points.add(v1, alpha=step / 2), coupling)
        v3, div3 = field.with_divergence(middle, points.add(v2, alpha=step / 2), coupling)
        v4, div4 = field.with_divergence(end, points.add(v3, alpha=step), coupling)
        points = points.add((v1 + v4).add(v2 + v3, alpha=2), alpha=step / 6)
        change += step / 6 * (div1 + 2 * (div2 + div3) + div4)
    return standard_normal_log_density(points) + change


def choose_steps(field: Field, points: Tensor) -> int:
    """The coarsest grid whose mean error is under 0.02 nats or 0.2% of the spread between points."""
    exact = log_likelihood(field, points, 2 * _GRIDS[-1])
    tolerance = max(0.02, 0.002 * float(exact.std()))
    fine_enough = (s for s in _GRIDS if (log_likelihood(field, points, s) - exact).abs().mean() <= tolerance)
    return next(fine_enough, _GRIDS[-1])
