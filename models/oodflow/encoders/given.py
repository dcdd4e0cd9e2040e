"""Embeddings that the user has made already."""

import numpy as np
import torch

from oodflow.encoders.base import Encoder, Settings
from oodflow.encoders.features import Features
from oodflow.images.frames import Frame
from oodflow.images.view import View
from oodflow.plan import Plan


class GivenEncoder(Encoder):
    batch_size = 256

    def choose(self, training: list[Frame], plan: Plan, view: View) -> Settings:
        return {"shape": [view.usual_size[0]]}

    def encode(self, frames: list[Frame]) -> Features:
        return Features(torch.from_numpy(np.array([frame.vector for frame in frames])).to(self.device))
