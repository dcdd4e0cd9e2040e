"""A density of feature vectors: whitening, then a continuous flow."""

import torch
from torch import Tensor

from oodflow.flows import likelihood, matching
from oodflow.flows.density import Density
from oodflow.flows.field import Field
from oodflow.flows.ode import odeint
from oodflow.flows.solver import Solver
from oodflow.runtimes.training import Stage

_SOLVER_POINTS, _MOST_OF_THEM_HELD_OUT = 320, 256
_LEAST_TOLERANCE, _TOLERATED_SHARE_OF_SPREAD = 0.02, 0.005
_SAMPLING_STEPS = 12


class CfmDensity(Density):
    """Starts as the best Gaussian, and moves only as far as held-out data agrees: if nowhere, it takes no step."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__(width)
        self.field = Field(width, hidden)
        self.solver = Solver()
        self.register_load_state_dict_post_hook(lambda density, _: density.solver.attach(density.field))

    @property
    def evaluations(self) -> int:
        return int(self.solver.steps)

    def fit(self, training: Tensor, validation: Tensor, stage: Stage, least_deviation: float = 0.0) -> None:
        self.whitening.fit(training, validation, least_deviation)
        training = self.whitening(training)
        validation = self.whitening(validation)
        if matching.train(self.field, training, validation, self.whitening.ridge_share.sqrt(), stage):
            self._fit_solver(validation[:_MOST_OF_THEM_HELD_OUT])

    @torch.no_grad()
    def log_density(self, features: Tensor) -> Tensor:
        return self.solver.log_likelihood(self.whitening(features)) + self.whitening.log_determinant

    @torch.no_grad()
    def generate(self, noise: Tensor) -> Tensor:
        return self.whitening.inverse(self._carry(noise))

    def _carry(self, noise: Tensor) -> Tensor:
        angles = torch.linspace(0, likelihood.DATA_ANGLE, _SAMPLING_STEPS + 1, device=noise.device)
        return odeint(self.field, noise, angles, method="rk4")[-1]

    @torch.no_grad()
    def _fit_solver(self, held_out: Tensor) -> None:
        """The flow's own samples make up the count. Some are too tame and some too wild, as strange images are."""
        noise = torch.randn(_SOLVER_POINTS - len(held_out), held_out.shape[1], device=held_out.device)
        samples = self._carry(noise * torch.linspace(0.6, 1.4, len(noise)).to(noise)[:, None])
        spread = float(likelihood.log_likelihood(self.field, held_out, 2).std())
        tolerance = max(_LEAST_TOLERANCE, _TOLERATED_SHARE_OF_SPREAD * spread)
        self.solver.fit(self.field, torch.cat([held_out, samples]), tolerance)
