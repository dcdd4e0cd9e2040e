"""Log-likelihood by RK4 on a fixed grid: the yardstick in training, and the teacher of the stored solver."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from oodflow.flows.field import Field, FrozenField
from oodflow.flows.whitening import standard_normal_log_density

DATA_ANGLE = math.pi / 2


def log_likelihood(field: Field, points: Tensor, steps: int) -> Tensor:
    """log p(y) = log N(y(0)) - the integral of div v from 0 to pi/2."""
    *_, (noise, change) = path(field, points, torch.linspace(DATA_ANGLE, 0, steps + 1).to(points))
    return standard_normal_log_density(noise) + change


def path(field: Field, points: Tensor, angles: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """At each angle, from the first: the points, and the integral of the divergence so far."""
    fixed = FrozenField(field, torch.cat([angles, (angles[:-1] + angles[1:]) / 2]))
    ends, middles = fixed.moments[: len(angles)], fixed.moments[len(angles) :]
    change = points.new_zeros(len(points), dtype=torch.float64)
    yield points, change
    for index, step in enumerate(angles.diff().tolist()):
        v1, div1 = fixed.with_divergence(ends[index], points)
        v2, div2 = fixed.with_divergence(middles[index], points.add(v1, alpha=step / 2))
        v3, div3 = fixed.with_divergence(middles[index], points.add(v2, alpha=step / 2))
        v4, div4 = fixed.with_divergence(ends[index + 1], points.add(v3, alpha=step))
        points = points.add((v1 + v4).add(v2 + v3, alpha=2), alpha=step / 6)
        change = change + step / 6 * (div1 + 2 * (div2 + div3) + div4)
        yield points, change
