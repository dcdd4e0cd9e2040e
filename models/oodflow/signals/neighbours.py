"""How far an image lies from the training images that are most like it."""

import torch
from torch import Tensor

from oodflow.encoders.base import Settings
from oodflow.encoders.features import Features
from oodflow.encoders.pretrained import unit
from oodflow.flows.density import Density
from oodflow.runtimes.linear import linear
from oodflow.runtimes.training import Begin
from oodflow.signals import kinds
from oodflow.signals.base import Signal

_LAST_RANK = 5


class Neighbours(Signal):
    """The mean cosine distance to the five nearest, once most of what all normal images share is taken away."""

    kind = kinds.NEIGHBOURS
    known: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._centring, self._first_rank = settings["centring"], settings["first_rank"]
        self.register_buffer("known", torch.zeros(settings["neighbours"], settings["features"]))
        self.register_load_state_dict_post_hook(lambda signal, _: signal._index())

    @staticmethod
    def choose(settings: Settings, training_images: int) -> Settings:
        return {"neighbours": training_images, "centring": 0.75, "first_rank": 1}

    def fit(self, seen: Features, unseen: Features, density: Density, begin: Begin) -> Tensor:
        self.known = seen.whole.clone()
        self._index()
        return self._distances(seen.whole, skipped=1)  # a training image is its own nearest neighbour

    def read(self, features: Features, density: Density) -> Tensor:
        return self._distances(features.whole, skipped=0)

    def _index(self) -> None:
        self._centre = self._centring * self.known.mean(0)
        self._places = unit(self.known - self._centre)

    def _distances(self, whole: Tensor, skipped: int) -> Tensor:
        """Taken from differences: a fixed camera's are too small for 1 - a.b in float32."""
        distances = []
        for batch in unit(whole - self._centre).split(256):
            nearest = self._places[linear(batch, self._places).topk(min(2 * _LAST_RANK + 2, len(self.known))).indices]
            ordered = ((nearest - batch[:, None]).square().sum(-1) / 2).sort().values[:, skipped:]
            distances.append(ordered[:, self._first_rank - 1 : _LAST_RANK].mean(1))
        return torch.cat(distances)
