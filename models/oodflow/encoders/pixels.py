"""The image itself, at up to 32 x 32. It is the paper's baseline, and a poor detector."""

import hashlib
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from oodflow.encoders.base import Decodable, Encoder, EncoderConfig, Features, FitContext, Inputs, usual_overview
from oodflow.inputs.frames import Frame, Size, resized
from oodflow.inputs.specs import InputSpec

_SIDES = (8, 32)


@dataclass(frozen=True)
class _Dithered(InputSpec):
    """uint8 2 x width: the levels, and noise that those same bytes seed, so that an image always gets the same."""

    channels: int
    side: int

    def size(self, frame: Frame) -> Size:
        return self.side, self.side

    def array(self, frame: Frame) -> np.ndarray:
        levels = resized(frame.overview, self.size(frame)).transpose(2, 0, 1)
        if self.channels == 1:
            levels = (levels.sum(0) // 3).astype(np.uint8)
        noise = hashlib.shake_128(levels.tobytes()).digest(levels.size)
        return np.stack([levels.ravel(), np.frombuffer(noise, np.uint8)])


class PixelEncoder(Encoder, Decodable):
    training_limit = 20_000

    @classmethod
    def create(cls, space: str, context: FitContext, device: torch.device) -> Self:
        side = int(np.clip(4 * math.ceil(max(usual_overview(context.frames)) / 4), *_SIDES))
        return cls(EncoderConfig(shape=[context.channels, side, side]), device, {})

    @property
    def inputs(self) -> list[InputSpec]:
        return [_Dithered(*self.config.shape[:2])]

    @property
    def cpu_batch_size(self) -> int:
        return 256

    def forward(self, inputs: Inputs) -> Features:
        """Values in (-1, 1), with each level spread over its bin."""
        levels, noise = inputs[self.inputs[0]].unbind(1)
        return Features((levels + (noise + 0.5) / 256) / 128 - 1)

    def decode(self, embeddings: Tensor) -> Tensor:
        return ((embeddings.view(-1, *self.config.shape) + 1) * 128 - 0.5) / 255
