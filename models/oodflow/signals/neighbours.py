"""How far an image lies from the training images that are most like it (Sun et al., 2022)."""

from collections.abc import Mapping

import torch
from torch import Tensor

from oodflow.encoders.base import Encoder, FitContext, unit
from oodflow.runtimes.linear import linear
from oodflow.runtimes.training import Begin, Tensors
from oodflow.signals import kinds
from oodflow.signals.base import Encoded, ImageSignal, Observations, SignalConfig, SignalOutput


class NeighboursConfig(SignalConfig):
    centring: float = 0.75
    """The share of the training images' mean that is taken away."""
    ranks: tuple[int, int] = (1, 5)
    """The first and the last of the nearest whose distances are averaged."""


class Neighbours(ImageSignal):
    """The mean cosine distance to the nearest embeddings, once most of what all normal images share is taken away."""

    kind = kinds.NEIGHBOURS
    Config = NeighboursConfig
    config: NeighboursConfig
    known: Tensor

    def __init__(self, config: NeighboursConfig) -> None:
        super().__init__(config)
        self.register_buffer("known", torch.zeros(0, 0))
        self.register_load_state_dict_post_hook(lambda signal, _: signal._index())

    @classmethod
    def configure(cls, encoders: Mapping[str, Encoder], context: FitContext) -> list[SignalConfig]:
        return [NeighboursConfig(spaces=[space]) for space in encoders if not kinds.is_pixel_space(space)]

    @property
    def hides_groups(self) -> bool:
        return True

    def observe(self, encoded: Encoded) -> Tensors:
        return {"embedding": encoded.features[self.space].embedding}

    def fit(self, training: Observations, validation: Observations, begin: Begin) -> None:
        self.known = training.tensors["embedding"].clone()
        self._groups = training.groups
        self._index()

    def score(self, observed: Tensors, groups: Tensor | None = None) -> SignalOutput:
        """Distances are taken from differences: a fixed camera's are too small for 1 - a.b in float32."""
        first, last = self.config.ranks
        places = unit(observed["embedding"] - self._centre)
        closeness = linear(places, self._places)
        if groups is not None:
            closeness = closeness.masked_fill(groups[:, None] == self._groups, -torch.inf)
        closest, rows = closeness.topk(min(2 * last + 2, len(self.known)))
        distances = (self._places[rows] - places[:, None]).square().sum(-1) / 2
        distances = distances.masked_fill(closest < -2, 2)  # a hidden one is as far as can be
        return SignalOutput(distances.sort().values[:, first - 1 : last].mean(1))

    def _index(self) -> None:
        self._centre = self.config.centring * self.known.mean(0)
        self._places = unit(self.known - self._centre)
