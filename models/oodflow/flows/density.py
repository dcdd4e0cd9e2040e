"""The interface of a density of feature vectors."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from oodflow.errors import InputError
from oodflow.flows.whitening import Whitening, standard_normal_log_density
from oodflow.runtimes.training import Stage


class Density(nn.Module, ABC):
    """Each keeps the best Gaussian for its data too: the yardstick for what its flow adds."""

    has_local_rank = False
    needs_gradients = False
    """Whether a likelihood takes autograd. Such a density cannot be exported."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.whitening = Whitening(width)

    @property
    def evaluations(self) -> int:
        """Of a vector field, for one likelihood."""
        return 0

    @property
    def batch_size(self) -> int | None:
        """The most rows that it should be given at once, if it is slow."""
        return None

    @abstractmethod
    def fit(self, training: Tensor, validation: Tensor, stage: Stage, least_deviation: float = 0.0) -> None:
        """Both sets are N x width. Detail finer than `least_deviation` is not modelled."""

    @abstractmethod
    def log_density(self, features: Tensor) -> Tensor:
        """N x width features to N float64 log-densities, in nats. Each depends on its own row alone."""

    @abstractmethod
    def generate(self, noise: Tensor) -> Tensor:
        """Carry N x width standard normal points to features."""

    def gaussian_log_density(self, features: Tensor) -> Tensor:
        return standard_normal_log_density(self.whitening(features)) + self.whitening.log_determinant

    def forecast_seconds(self, training_images: int, held_out_images: int) -> float:
        """About how long a fit will take here, if that can be hours."""
        return 0.0

    def local_rank(self, features: Tensor) -> Tensor:
        """In how many directions normal features vary near each of these. Only one that `has_local_rank` can tell."""
        raise NotImplementedError

    def walks(self, count: int, steps: int) -> Tensor:
        """Features along its `count` longest contours, the longest first: count x steps x width."""
        raise InputError("only a principal component flow has contours: fit with --density pcf")
