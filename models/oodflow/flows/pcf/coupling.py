"""One invertible layer: half of the coordinates move, by a map that the other half chooses."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import jvp, vmap

from oodflow.extras import import_extra

# torch's own forward mode sets this off, and a user can do nothing about it.
warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")

_BOUND, _LEAST_SLOPE = 5.0, 1e-3
"""Stored detectors depend on these, and zuko's own defaults differ between its versions."""


class Coupling(nn.Module):
    """The map is affine and then, given any `bins`, a rational-quadratic spline. A new layer changes nothing.

    zuko's own coupling picks coordinates by a mask, which a compiler cannot trace.
    """

    def __init__(self, width: int, hidden: int, bins: int) -> None:
        super().__init__()
        self._halves = [width // 2, width - width // 2]
        self._sizes = [1, 1, bins, bins, bins - 1] if bins else [1, 1]
        zuko = import_extra("zuko", "research")
        self._spline = zuko.transforms.MonotonicRQSTransform
        self.network = zuko.nn.MLP(self._halves[0], self._halves[1] * sum(self._sizes), (hidden, hidden), nn.SiLU)
        with torch.no_grad():
            for parameter in self.network[0].parameters():
                parameter *= 2  # so that the units bend within the data's range
            for parameter in self.network[-1].parameters():
                parameter.zero_()

    def forward(self, points: Tensor, tangents: Tensor | None = None) -> tuple[Tensor, ...]:
        """N x width points to their images and N log-determinants. K x N x width tangents are carried along."""
        if tangents is None:
            return self._move(points)

        def carry(tangent: Tensor) -> tuple[Tensor, ...]:
            moved, carried, *log_determinant = jvp(self._move, (points,), (tangent,), has_aux=True)
            return moved, *log_determinant, carried

        return vmap(carry, out_dims=(None, None, 0))(tangents)  # type: ignore[arg-type]

    def inverse(self, points: Tensor) -> Tensor:
        fixed, moved = points.split(self._halves, -1)
        shift, log_scale, spline = self._map(fixed)
        return torch.cat([fixed, ((spline.inv(moved) if spline else moved) - shift) / log_scale.exp()], -1)

    def _move(self, points: Tensor) -> tuple[Tensor, Tensor]:
        fixed, moving = points.split(self._halves, -1)
        shift, log_scale, spline = self._map(fixed)
        moving = moving * log_scale.exp() + shift
        moving, log_slope = spline.call_and_ladj(moving) if spline else (moving, 0)
        return torch.cat([fixed, moving], -1), (log_scale + log_slope).sum(-1)

    def _map(self, fixed: Tensor) -> tuple[Tensor, Tensor, Any]:
        shift, log_scale, *knots = self.network(fixed).unflatten(-1, (self._halves[1], -1)).split(self._sizes, -1)
        spline = self._spline(*knots, bound=_BOUND, slope=_LEAST_SLOPE) if knots else None
        return shift[..., 0], log_scale[..., 0].tanh(), spline
