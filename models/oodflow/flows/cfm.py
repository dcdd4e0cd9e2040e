"""A density of feature vectors: whitening, then a continuous flow."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from oodflow.flows import likelihood, matching
from oodflow.flows.field import Field
from oodflow.flows.whitening import Whitening, standard_normal_log_density

_GRID_POINTS = 128


class CfmDensity(nn.Module):
    """Starts as the best Gaussian, and moves away from it only as far as held-out data agrees."""

    steps: Tensor
    """RK4 steps of the stored grid. Zero means that training did not beat the Gaussian."""
    coupling: Tensor

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.whitening = Whitening(width)
        self.field = Field(width, hidden)
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))
        self.register_buffer("coupling", torch.zeros(hidden, hidden), persistent=False)
        self.register_load_state_dict_post_hook(lambda density, _: density._refresh())

    def fit(
        self, training: Tensor, validation: Tensor, report: Callable[[int, int], None], least_deviation: float = 0.0
    ) -> None:
        """Both sets are N x width. Detail finer than `least_deviation` is not modelled."""
        self.whitening.fit(training, validation, least_deviation)
        training, validation = self.whitening(training), self.whitening(validation)
        if matching.train(self.field, training, validation, self.whitening.ridge_share.sqrt(), report):
            with torch.no_grad():
                self.steps.fill_(likelihood.choose_steps(self.field, validation[:_GRID_POINTS]))
        self._refresh()

    @torch.no_grad()
    def log_density(self, features: Tensor) -> Tensor:
        """N x width features to N float64 log-densities, in nats."""
        whitened = likelihood.log_likelihood(self.field, self.whitening(features), int(self.steps), self.coupling)
        return whitened + self.whitening.log_determinant

    def gaussian_log_density(self, features: Tensor) -> Tensor:
        """The same under the Gaussian that the flow started from."""
        return standard_normal_log_density(self.whitening(features)) + self.whitening.log_determinant

    @torch.no_grad()
    def _refresh(self) -> None:
        self.coupling.copy_(self.field.coupling())
