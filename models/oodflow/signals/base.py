"""What a signal of the whole image must do."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor, nn

from oodflow.encoders.base import Settings
from oodflow.encoders.features import Features
from oodflow.flows.density import Density
from oodflow.runtimes.training import Begin
from oodflow.signals.kinds import SignalKind


class Signal(nn.Module, ABC):
    """Built from its space's settings, and given its space's fitted flow."""

    kind: ClassVar[SignalKind]

    def __init__(self, settings: Settings) -> None:
        super().__init__()

    @staticmethod
    def choose(training_images: int) -> Settings:
        return {}

    def fit(self, seen: Features, unseen: Features, density: Density, begin: Begin) -> Tensor:
        """Learn from the training and validation images, and give the signal of the first."""
        return self.read(seen, density)

    @abstractmethod
    def read(self, features: Features, density: Density) -> Tensor:
        """One number for each image."""
