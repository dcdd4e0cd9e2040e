"""Embeddings that the user has made already."""

import numpy as np
import torch

from oodflow.config import FitConfig
from oodflow.encoders.base import Encoder, Settings
from oodflow.encoders.features import Features
from oodflow.inputs.frames import Frame
from oodflow.inputs.view import View


class GivenEncoder(Encoder):
    batch_size = 256

    def choose(self, training: list[Frame], plan: FitConfig, view: View) -> Settings:
        return {"shape": [view.usual_size[0]]}

    def encode(self, frames: list[Frame]) -> Features:
        return Features(torch.from_numpy(np.array([frame.vector for frame in frames])).to(self.device))
