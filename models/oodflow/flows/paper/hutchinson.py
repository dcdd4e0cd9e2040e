"""Log-likelihood by torchdiffeq, with Hutchinson's estimate of the divergence."""

import torch
from torch import Tensor, nn

from oodflow.flows.ode import odeint
from oodflow.flows.whitening import standard_normal_log_density

_TOLERANCE = 1e-5


class Dynamics:
    """The velocity, and e' (dv/dz) e for the probe e."""

    def __init__(self, field: nn.Module, probe: Tensor) -> None:
        self._field, self._probe = field, probe

    def __call__(self, time: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            points = state[0].detach().requires_grad_()
            velocity = self._field(time, points)
            (pulled,) = torch.autograd.grad(velocity, points, self._probe.expand_as(velocity))
        return velocity.detach(), (pulled * self._probe).sum(1)


def log_likelihood(field: nn.Module, points: Tensor, probe: Tensor, grid: Tensor) -> Tensor:
    """By RK4 over `grid`, which falls from 1 to 0. `probe` holds signs: one row for all the points, or one for each."""
    noise, change = odeint(Dynamics(field, probe), (points, points.new_zeros(len(points))), grid, method="rk4")
    return standard_normal_log_density(noise[-1]) + change[-1]


def choose_grid(field: nn.Module, points: Tensor, probe: Tensor) -> Tensor:
    """The steps that dopri5 takes for these points. Stored, they adapt to the flow but to no later batch."""
    dynamics, times = Dynamics(field, probe), []
    dynamics.callback_accept_step = lambda time, state, step: times.append(float(time))  # type: ignore[attr-defined]
    start = (points, points.new_zeros(len(points)))
    odeint(dynamics, start, points.new_tensor([1, 0]), method="dopri5", rtol=_TOLERANCE, atol=_TOLERANCE)
    return points.new_tensor([*times, 0]).unique_consecutive()
