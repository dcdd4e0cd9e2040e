"""A fixed rule for integrating one field, with coefficients fitted to it. It needs a fraction of RK4's evaluations."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from oodflow.flows import likelihood
from oodflow.flows.field import Field, FrozenField
from oodflow.flows.whitening import standard_normal_log_density

_STEPS = (4, 6, 8, 12, 16, 24, 48)
"""Each divides the last, so that its angles are among the teacher's."""
_CROWDING = 1.5
"""A field changes fastest near the data, so the angles crowd there."""
_RIDGE = 1e-7


class Solver(nn.Module):
    """An explicit multistep rule. From the data y_0, with v_i the velocity at y_i and the i-th angle:

        y_(i+1) = mixing_i . (y_0, v_0, ..., v_i)
        log p = log N(y_steps) + weights . (div v_1, div v_3, ...) + offset

    With no steps it gives the standard normal.
    """

    steps: Tensor
    angles: Tensor
    mixing: Tensor
    weights: Tensor
    offset: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))
        self.register_buffer("angles", torch.zeros(_STEPS[-1]))
        self.register_buffer("mixing", torch.zeros(_STEPS[-1], _STEPS[-1] + 1))
        self.register_buffer("weights", torch.zeros(_STEPS[-1] // 2, dtype=torch.float64))
        self.register_buffer("offset", torch.zeros((), dtype=torch.float64))
        self._rows: list[Tensor] = []

    def attach(self, field: Field) -> None:
        """Needed again whenever the field or this rule has changed."""
        self._field = FrozenField(field, self.angles[: int(self.steps)])
        self._rows = [self.mixing[step, : step + 2] for step in range(int(self.steps))]

    def log_likelihood(self, points: Tensor) -> Tensor:
        if not self._rows:
            return standard_normal_log_density(points)
        noise, divergences = self._walk(points, lambda step, _: self._rows[step])
        return standard_normal_log_density(noise) + divergences @ self.weights[: divergences.shape[1]] + self.offset

    @torch.no_grad()
    def fit(self, field: Field, points: Tensor, tolerance: float) -> None:
        """Take the fewest steps whose mean error is within `tolerance` nats. Even rows teach, and odd rows judge."""
        angles = likelihood.DATA_ANGLE * (1 - torch.linspace(0, 1, _STEPS[-1] + 1).to(points) ** _CROWDING)
        states, changes = zip(*likelihood.path(field, points, angles), strict=True)
        exact = standard_normal_log_density(states[-1]) + changes[-1]
        for steps in _STEPS:
            stride = _STEPS[-1] // steps
            self._learn(field, angles[::stride], [state[::2] for state in states[::stride]], exact[::2])
            if (self.log_likelihood(points[1::2]) - exact[1::2]).abs().mean() <= tolerance:
                return

    def _learn(self, field: Field, angles: Tensor, states: list[Tensor], exact: Tensor) -> None:
        """Each coefficient starts as that of Euler's or the midpoint rule, and moves by least squares."""
        self.steps.fill_(steps := len(angles) - 1)
        self.angles[:steps] = angles[:-1]
        self.attach(field)
        euler = torch.cat([angles.new_ones(1), angles.diff()])

        def learn_row(step: int, history: Tensor) -> Tensor:
            return self._rows[step].copy_(_least_squares(history.T, states[step + 1].flatten(), euler[: step + 2]))

        noise, divergences = self._walk(states[0], learn_row)
        change = exact - standard_normal_log_density(noise)
        weights = _least_squares(divergences - divergences.mean(0), change - change.mean(), angles[::2].diff())
        self.weights[: len(weights)] = weights
        self.offset.copy_((change - divergences @ weights).mean())

    def _walk(self, points: Tensor, row_of: Callable[[int, Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """The last points, and N x steps/2 divergences."""
        field, moments = self._field, self._field.moments
        history, divergences = points.new_empty(len(moments) + 1, *points.shape), []
        history[0] = points
        for step, moment in enumerate(moments):
            if step % 2:
                history[step + 1], divergence = field.with_divergence(moment, points)
                divergences.append(divergence)
            else:
                history[step + 1] = field.velocity(moment, points)
            known = history[: step + 2].flatten(1)
            points = (row_of(step, known) @ known).view_as(points)
        return points, torch.stack(divergences, 1).double()


def _least_squares(inputs: Tensor, target: Tensor, start: Tensor) -> Tensor:
    """Neighbouring velocities are nearly parallel. The ridge keeps their coefficients from magnifying rounding."""
    inputs, start = inputs.double(), start.double()
    gram = inputs.T @ inputs
    ridge = (_RIDGE * gram.diagonal() + 1e-12).diag()
    return start + torch.linalg.solve(gram + ridge, inputs.T @ (target - inputs @ start))
