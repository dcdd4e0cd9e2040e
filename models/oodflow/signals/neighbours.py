"""How far an image lies from the training images that are most like it."""

import torch
from torch import Tensor

from oodflow.encoders.base import Settings
from oodflow.encoders.features import Features
from oodflow.flows.density import Density
from oodflow.runtimes.linear import linear
from oodflow.runtimes.training import Begin
from oodflow.signals import kinds
from oodflow.signals.base import Signal

_RANK = 5


class Neighbours(Signal):
    kind = kinds.NEIGHBOURS
    known: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.register_buffer("known", torch.zeros(settings["neighbours"], settings["features"]))

    @staticmethod
    def choose(settings: Settings, training_images: int) -> Settings:
        return {"neighbours": training_images}

    def fit(self, seen: Features, unseen: Features, density: Density, begin: Begin) -> Tensor:
        self.known = seen.whole.clone()
        return self._distances(seen.whole, _RANK + 1)  # a training image is its own nearest neighbour

    def read(self, features: Features, density: Density) -> Tensor:
        return self._distances(features.whole, _RANK)

    def _distances(self, whole: Tensor, rank: int) -> Tensor:
        """Cosine distance, taken from differences: a fixed camera's are too small for 1 - a.b in float32."""
        distances = []
        for batch in whole.split(256):
            nearest = self.known[linear(batch, self.known).topk(min(2 * rank, len(self.known))).indices]
            distances.append(((nearest - batch[:, None]).square().sum(-1) / 2).kthvalue(rank).values)
        return torch.cat(distances)
