"""The image itself, at up to 32 x 32. It is the paper's baseline, and a poor detector."""

import hashlib
import math

import numpy as np
import torch
from torch import Tensor

from oodflow.config import FitConfig
from oodflow.encoders.base import Decodable, Encoder, Settings, channels_of, usual_overview
from oodflow.encoders.features import Features
from oodflow.inputs.frames import Frame, stretched
from oodflow.inputs.view import View

_SIDES = (8, 32)


class PixelEncoder(Encoder, Decodable):
    batch_size = 256
    training_limit = 20_000

    def choose(self, training: list[Frame], plan: FitConfig, view: View) -> Settings:
        side = int(np.clip(4 * math.ceil(max(usual_overview(training)) / 4), *_SIDES))
        return {"shape": [channels_of(training), side, side]}

    def encode(self, frames: list[Frame]) -> Features:
        """Values in (-1, 1). Each level is spread over its bin by noise that the image's own bytes seed."""
        channels, side, _ = self.settings["shape"]
        levels = stretched(frames, side, side).transpose(0, 3, 1, 2)
        if channels == 1:
            levels = (levels.sum(1) // 3).astype(np.uint8)
        levels = levels.reshape(len(frames), -1)
        noise = np.stack([np.frombuffer(hashlib.shake_128(row.tobytes()).digest(len(row)), np.uint8) for row in levels])
        return Features(torch.from_numpy((levels + (noise + 0.5) / 256) / 128 - 1).float().to(self.device))

    def decode(self, features: Tensor) -> Tensor:
        return ((features.view(-1, *self.settings["shape"]) + 1) * 128 - 0.5) / 255
