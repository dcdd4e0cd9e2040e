"""What every density of feature vectors can do."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from oodflow.flows.whitening import Whitening, standard_normal_log_density
from oodflow.runtimes.training import Stage


class Density(nn.Module, ABC):
    """Each keeps the best Gaussian for its data too: the yardstick for what its flow adds."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.whitening = Whitening(width)

    @property
    def evaluations(self) -> int:
        """Of a vector field, for one likelihood."""
        return 0

    @abstractmethod
    def fit(self, training: Tensor, validation: Tensor, stage: Stage) -> None:
        """Both sets are N x width."""

    @abstractmethod
    def log_density(self, features: Tensor) -> Tensor:
        """N x width features to N float64 log-densities, in nats. Each depends on its own row alone."""

    @abstractmethod
    def generate(self, noise: Tensor) -> Tensor:
        """Carry N x width standard normal points to features."""

    def gaussian_log_density(self, features: Tensor) -> Tensor:
        return standard_normal_log_density(self.whitening(features)) + self.whitening.log_determinant
