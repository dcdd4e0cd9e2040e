"""A vector field whose divergence has a closed form."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from oodflow.linear import Linear, linear

_HARMONICS = 4
_TIME_WIDTH = 32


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
        return self.velocity(self.moments(angle), points)

    def moments(self, angles: Tensor) -> Tensor:
        """All that depends on time alone: one row of 1 + g1, b1, 1 + g2, b2 and c for each angle."""
        phases = angles.reshape(-1, 1) * torch.arange(1, _HARMONICS + 1, device=angles.device)
        time = self.time_out(functional.silu(self.time_in(torch.cat([phases.sin(), phases.cos()], -1))))
        gain1, shift1, gain2, shift2, diagonal = time.split(self._sizes, -1)
        return torch.cat([1 + gain1, shift1, 1 + gain2, shift2, diagonal], -1)

    def coupling(self) -> Tensor:
        """M, which depends on the weights alone."""
        return self.second.weight * (self.first.weight @ self.last.weight).T

    def velocity(self, moment: Tensor, points: Tensor) -> Tensor:
        return self._layers(moment, points)[0]

    def with_divergence(self, moment: Tensor, points: Tensor, coupling: Tensor) -> tuple[Tensor, Tensor]:
        velocity, input1, input2 = self._layers(moment, points)
        scale1, _, scale2, _, diagonal = moment.split(self._sizes, -1)
        slope1, slope2 = _scaled_silu_slope(scale1, input1), _scaled_silu_slope(scale2, input2)
        return velocity, linear(slope1, coupling).mul_(slope2).sum(-1) + diagonal.sum(-1)

    def _layers(self, moment: Tensor, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        scale1, shift1, scale2, shift2, diagonal = moment.split(self._sizes, -1)
        input1 = torch.addcmul(shift1, self.first(points), scale1)
        input2 = torch.addcmul(shift2, self.second(functional.silu(input1)), scale2)
        return torch.addcmul(self.last(functional.silu(input2)), diagonal, points), input1, input2


def _scaled_silu_slope(scale: Tensor, inputs: Tensor) -> Tensor:
    return torch.ops.aten.silu_backward(scale.expand_as(inputs), inputs)
