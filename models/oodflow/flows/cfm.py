"""A density of feature vectors: whitening, then a continuous flow."""

import torch
from torch import Tensor
from torchdiffeq import odeint

from oodflow.flows import likelihood, matching
from oodflow.flows.density import Density
from oodflow.flows.field import Field
from oodflow.stages import Stage

_GRID_POINTS = 128
_SAMPLING_STEPS = 12


class CfmDensity(Density):
    """Starts as the best Gaussian, and moves only as far as held-out data agrees: if nowhere, `steps` is 0."""

    coupling: Tensor

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__(width)
        self.field = Field(width, hidden)
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))
        self.register_buffer("coupling", torch.zeros(hidden, hidden), persistent=False)
        self.register_load_state_dict_post_hook(lambda density, _: density._refresh())

    def fit(self, training: Tensor, validation: Tensor, stage: Stage, least_deviation: float = 0.0) -> None:
        """Detail finer than `least_deviation` is not modelled."""
        self.whitening.fit(training, validation, least_deviation)
        training, validation = self.whitening(training), self.whitening(validation)
        if matching.train(self.field, training, validation, self.whitening.ridge_share.sqrt(), stage):
            with torch.no_grad():
                self.steps.fill_(likelihood.choose_steps(self.field, validation[:_GRID_POINTS]))
        self._refresh()

    @torch.no_grad()
    def log_density(self, features: Tensor) -> Tensor:
        whitened = likelihood.log_likelihood(self.field, self.whitening(features), int(self.steps), self.coupling)
        return whitened + self.whitening.log_determinant

    @torch.no_grad()
    def generate(self, noise: Tensor) -> Tensor:
        angles = torch.linspace(0, likelihood.DATA_ANGLE, _SAMPLING_STEPS + 1, device=noise.device)
        return self.whitening.inverse(odeint(self.field, noise, angles, method="rk4")[-1])

    @torch.no_grad()
    def _refresh(self) -> None:
        self.coupling.copy_(self.field.coupling())
