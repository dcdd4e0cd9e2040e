"""The interface of an encoder: a batch of pixels in, features out."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from oodflow.config import FitConfig
from oodflow.inputs.frames import Frame
from oodflow.inputs.specs import InputSpec
from oodflow.inputs.view import View
from oodflow.runtimes.training import Begin

Inputs = Mapping[InputSpec, Tensor]
"""A batch of N frames of one shape, as a tensor for each input."""
Files = dict[str, bytes]
"""What an encoder stores whole, such as a quantised graph."""

_GREY_LEVELS = 1.0
_SURVEYED_FRAMES = 2000


@dataclass(frozen=True)
class Features:
    """What an encoder finds in a batch of N frames."""

    embedding: Tensor
    """N x width."""
    patches: Tensor | None = None
    """N x rows x columns x depth, as unit vectors."""
    visible: Tensor | None = None
    """N x rows x columns: the patches that the view's mask shows. None if the view has no mask."""
    error_map: Tensor | None = None
    """N x rows x columns: how badly an autoencoder rebuilds each place."""
    measurements: Mapping[str, Tensor] = field(default_factory=dict)
    """N numbers under each name, such as `brightness`. Reasons and drift use them, and the score does not."""
    descriptors: Mapping[str, Tensor] = field(default_factory=dict)
    """N x width under each name. They depend on no training, so lessons can compare images by them."""


@dataclass(frozen=True)
class FitContext:
    """What encoders and signals may choose their configuration by."""

    config: FitConfig
    view: View
    frames: list[Frame]
    """The training images, without their detail."""
    cross_fitted: bool = False
    teachers: int = 1
    """How many images, with their variants, teach the signals that keep a memory."""
    calibration_images: int = 1

    @property
    def channels(self) -> int:
        """Three, unless nearly every frame is grey."""
        ranges = [np.ptp(frame.overview, axis=2).mean() for frame in self.frames[:_SURVEYED_FRAMES]]
        return 3 if np.mean(np.array(ranges) > _GREY_LEVELS) > 0.01 else 1


class EncoderConfig(BaseModel):
    shape: list[int]
    """Of the embedding before it is flattened: channels x side x side, or a plain vector."""

    @property
    def width(self) -> int:
        return math.prod(self.shape)


class Encoder(nn.Module, ABC):
    """Maps a batch to `Features`. `create` makes a new one, and the constructor rebuilds a stored one."""

    Config: ClassVar[type[EncoderConfig]] = EncoderConfig
    training_limit = 8000
    """The most images that the signals of its space train on, unless the recipe uses every image."""
    learns = False
    exportable = False

    def __init__(self, config: EncoderConfig, device: torch.device, files: Files) -> None:
        super().__init__()
        self.config = config
        self.files = files

    @classmethod
    @abstractmethod
    def create(cls, space: str, context: FitContext, device: torch.device) -> Self: ...

    @property
    @abstractmethod
    def inputs(self) -> list[InputSpec]: ...

    @abstractmethod
    def forward(self, inputs: Inputs) -> Features: ...

    @property
    def has_patches(self) -> bool:
        return False

    @property
    def cpu_batch_size(self) -> int:
        """So few frames that their activations stay in a processor's cache."""
        return 4

    def standalone_files(self) -> Files:
        """Its `files`, and any weights that it would otherwise fetch."""
        return self.files

    def learn(
        self, training: list[Frame], validation: list[Frame], config: FitConfig, begin: Begin, most_steps: int | None
    ) -> None:
        """Train from the start. Only an encoder that `learns` is asked to."""


class Decodable(ABC):
    """An encoder whose embeddings can be turned back into images."""

    @abstractmethod
    def decode(self, embeddings: Tensor) -> Tensor:
        """N x width to N x C x H x W, about in [0, 1], with one channel or three."""


def usual_overview(frames: list[Frame]) -> tuple[int, int]:
    """The median height and width of the overviews."""
    height, width = np.median([frame.overview.shape[:2] for frame in frames[:_SURVEYED_FRAMES]], axis=0)
    return int(height), int(width)


def as_images(levels: Tensor) -> Tensor:
    """uint8 N x H x W x 3 to floats in [0, 1], N x 3 x H x W."""
    return levels.permute(0, 3, 1, 2) / 255


def unit(vectors: Tensor) -> Tensor:
    return nn.functional.normalize(vectors, dim=-1)
