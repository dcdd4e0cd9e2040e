"""The `pixels` space: the image itself, at up to 32 x 32. It is the paper's baseline, and a poor detector."""

import hashlib
import math

import numpy as np
import torch
from torch import Tensor

from oodflow.flows.paper.straight_path import Hyperparameters
from oodflow.images.decode import Frame, resize
from oodflow.spaces.base import Decodable, Settings, channels_of, usual_size
from oodflow.spaces.fixed import FixedSpace

_SIDES = (8, 32)


class PixelSpace(FixedSpace, Decodable):
    batch_size = 256
    training_limit = 20_000
    paper_hyperparameters = Hyperparameters(batch_size=256, epochs=150)

    def __init__(self, name: str, device: torch.device, stored: Settings | None) -> None:
        super().__init__(name, device)
        if stored is not None:
            self._build(stored)

    def feature_shape(self, training: list[Frame]) -> list[int]:
        side = int(np.clip(4 * math.ceil(max(usual_size(training)) / 4), *_SIDES))
        return [channels_of(training), side, side]

    def encode(self, frames: list[Frame]) -> Tensor:
        """Values in (-1, 1). Each level is spread over its bin by noise that the image's own bytes seed."""
        channels, side, _ = self.settings["shape"]
        levels = resize(frames, side, side).transpose(0, 3, 1, 2)
        if channels == 1:
            levels = (levels.sum(1) // 3).astype(np.uint8)
        levels = levels.reshape(len(frames), -1)
        noise = np.stack([np.frombuffer(hashlib.shake_128(row.tobytes()).digest(len(row)), np.uint8) for row in levels])
        return torch.from_numpy((levels + (noise + 0.5) / 256) / 128 - 1).float().to(self.device)

    def decode(self, features: Tensor) -> Tensor:
        return ((features.view(-1, *self.settings["shape"]) + 1) * 128 - 0.5) / 255
