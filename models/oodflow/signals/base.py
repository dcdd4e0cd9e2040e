"""What a signal of the whole image must do."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor, nn

from oodflow.encoders.base import Settings
from oodflow.encoders.features import Features
from oodflow.encoders.overviews import Overviews
from oodflow.flows.density import Density
from oodflow.runtimes.training import Begin, Tensors
from oodflow.signals.kinds import SignalKind


class Signal(nn.Module, ABC):
    """Built from its space's settings, and given its space's fitted flow."""

    kind: ClassVar[SignalKind]

    def __init__(self, settings: Settings) -> None:
        super().__init__()

    @staticmethod
    def choose(settings: Settings, training_images: int) -> Settings | None:
        """What it adds to the encoder's settings, or None if it has no use there."""
        return {}

    def observe(self, overviews: Overviews, found: Features) -> Tensors:
        """What it needs of the frames or their grids, to keep among the extras. This depends on no fitting."""
        return {}

    def fit(self, seen: Features, unseen: Features, density: Density, begin: Begin) -> Tensor:
        """Learn from the training and validation images, and give the signal of the first."""
        return self.read(seen, density)

    @abstractmethod
    def read(self, features: Features, density: Density) -> Tensor:
        """One number for each image."""

    def locate(self, features: Features) -> Tensor | None:
        """N x rows x columns in the signal's own units, if it can say where."""
        return None
