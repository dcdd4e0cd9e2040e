"""A vector field whose divergence has a closed form."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from oodflow.runtimes.linear import Linear, Product, frozen

_HARMONICS = 4
_TIME_WIDTH = 32


class Moment(NamedTuple):
    """What depends on time alone: 1 + g1, b1, 1 + g2, b2, c and sum(c)."""

    scale1: Tensor
    shift1: Tensor
    scale2: Tensor
    shift2: Tensor
    diagonal: Tensor
    trace: Tensor


class Field(nn.Module):
    """Two hidden layers, with time entering as scales g, shifts b and a diagonal c. With s the SiLU:

        a1 = (W1 y + k1)(1 + g1) + b1     a2 = (W2 s(a1) + k2)(1 + g2) + b2     v = W3 s(a2) + k3 + c y
        div v = d2' M d1 + sum(c)         M = W2 * (W1 W3)'  (elementwise)      d_i = s'(a_i)(1 + g_i)

    A new field is zero everywhere.
    """

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.first = Linear(width, hidden)
        self.second = Linear(hidden, hidden)
        self.last = Linear(hidden, width)
        self.time_in = nn.Linear(2 * _HARMONICS, _TIME_WIDTH)
        self.time_out = nn.Linear(_TIME_WIDTH, 4 * hidden + width)
        self._sizes = [hidden] * 4 + [width]
        for parameter in (*self.last.parameters(), *self.time_out.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, angle: Tensor, points: Tensor) -> Tensor:
        """The velocity at N x width points, for one angle or N of them."""
        return _layers((self.first, self.second, self.last), self.moment(angle), points)[0]

    def moment(self, angles: Tensor) -> Moment:
        """With a row for each angle."""
        phases = angles.reshape(-1, 1) * torch.arange(1, _HARMONICS + 1, device=angles.device)
        time = self.time_out(functional.silu(self.time_in(torch.cat([phases.sin(), phases.cos()], -1))))
        gain1, shift1, gain2, shift2, diagonal = time.split(self._sizes, -1)
        return Moment(1 + gain1, shift1, 1 + gain2, shift2, diagonal, diagonal.sum(-1))


class FrozenField:
    """A field as it is now, at a list of angles, with all that does not depend on the points worked out."""

    @torch.no_grad()
    def __init__(self, field: Field, angles: Tensor) -> None:
        self.moments = [Moment(*row) for row in zip(*field.moment(angles), strict=True)]
        self._dense = [frozen(layer.weight, layer.bias) for layer in (field.first, field.second, field.last)]
        self._coupling = frozen(field.second.weight * (field.first.weight @ field.last.weight).T)

    def velocity(self, moment: Moment, points: Tensor) -> Tensor:
        return _layers(self._dense, moment, points)[0]

    def with_divergence(self, moment: Moment, points: Tensor) -> tuple[Tensor, Tensor]:
        velocity, input1, input2 = _layers(self._dense, moment, points)
        coupled = self._coupling(_times_silu_slope(moment.scale1.expand_as(input1), input1))
        return velocity, _times_silu_slope(coupled, input2) @ moment.scale2 + moment.trace


def _times_silu_slope(factor: Tensor, inputs: Tensor) -> Tensor:
    if torch.compiler.is_exporting():  # ONNX lacks the fused form
        return factor * inputs.sigmoid() * (1 + inputs * (-inputs).sigmoid())
    return torch.ops.aten.silu_backward.default(factor, inputs)


def _layers(dense: Sequence[Product], moment: Moment, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """v, a1 and a2."""
    first, second, last = dense
    input1 = torch.addcmul(moment.shift1, first(points), moment.scale1)
    input2 = torch.addcmul(moment.shift2, second(functional.silu(input1)), moment.scale2)
    return torch.addcmul(last(functional.silu(input2)), moment.diagonal, points), input1, input2
