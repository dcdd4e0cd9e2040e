"""What an encoder must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from oodflow.config import FitConfig
from oodflow.encoders.features import Features
from oodflow.inputs.frames import Frame
from oodflow.inputs.view import View
from oodflow.runtimes.training import Begin

Settings = dict[str, Any]
"""All that is needed, besides the weights, to rebuild a fitted space. Stored as JSON."""
Files = dict[str, bytes]
"""What an encoder stores whole, such as a quantised graph."""
Work = Callable[[list[int]], Features]

_GREY_LEVELS = 1.0


class Encoder(nn.Module, ABC):
    """Opened with stored settings or with none, and then built with the stored ones or those that it chooses."""

    batch_size = 16
    """On a CPU."""
    training_limit = 8000
    """The most training images that it uses under the fast recipe."""
    learns = False
    has_patches = False
    """Whether its grids are unit vectors that can be compared with those of normal images."""
    patch_say = 1.0

    def __init__(self, name: str, device: torch.device, stored: Settings | None, files: Files | None = None) -> None:
        super().__init__()
        self.device, self.files = device, dict(files or {})
        self.settings: Settings = {}

    @abstractmethod
    def choose(self, training: list[Frame], plan: FitConfig, view: View) -> Settings:
        """They include `shape`: how the features are laid out, as channels x side x side or as a plain vector."""

    def build(self, settings: Settings) -> None:
        self.settings = settings

    def standalone_files(self) -> Files:
        """Its `files`, and any weights that it would otherwise fetch."""
        return self.files

    def learn(
        self, training: list[Frame], validation: list[Frame], plan: FitConfig, begin: Begin, most_steps: int | None
    ) -> None:
        """Most encoders have nothing to learn."""

    @abstractmethod
    def encode(self, frames: list[Frame]) -> Features:
        """A few frames, on the calling thread."""

    def share(self, work: Work, rows: list[int]) -> list[Features]:
        """`work`, which encodes, on slices of `rows`, in the way that suits this encoder and its device."""
        return [work(rows)]


class Decodable(ABC):
    """An encoder whose features can be turned back into images."""

    @abstractmethod
    def decode(self, features: Tensor) -> Tensor:
        """N x width to N x C x H x W, about in [0, 1], with one channel or three."""


def channels_of(frames: list[Frame]) -> int:
    """Three, unless nearly every frame is grey."""
    coloured = [np.ptp(frame.overview, axis=2).mean() > _GREY_LEVELS for frame in frames[:2000]]
    return 3 if np.mean(coloured) > 0.01 else 1


def usual_overview(frames: list[Frame]) -> tuple[int, int]:
    """Its height and width."""
    height, width = np.median([frame.overview.shape[:2] for frame in frames[:2000]], axis=0)
    return int(height), int(width)
