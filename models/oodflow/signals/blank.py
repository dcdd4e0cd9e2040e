"""The most featureless place in an image. A cover, a pasted box or a lost block of video has not even grain."""

import torch
from torch import Tensor
from torch.nn import functional

from oodflow.encoders.base import Settings
from oodflow.encoders.features import Features
from oodflow.encoders.overviews import Overviews
from oodflow.flows.density import Density
from oodflow.runtimes.training import Tensors
from oodflow.signals import kinds
from oodflow.signals.base import Signal

_CELLS = 16
_WINDOW_CELLS = 3
_UNCLIPPED = (20, 235)
_CLIPPED_GRAIN = 5
"""Shadows and highlights are often blank, so they count as having this many grey levels of grain."""
_LEAST_GRAIN = 0.02


class Blank(Signal):
    kind = kinds.BLANK

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._shape = settings["height"], settings["width"]

    def observe(self, overviews: Overviews, found: Features) -> Tensors:
        levels = overviews.levels(*self._shape)[..., 1].float()
        own = levels[:, 1:, 1:]
        grain = (own - levels[:, :-1, 1:]).abs() + (own - levels[:, 1:, :-1]).abs()
        grain += _CLIPPED_GRAIN * ((own < _UNCLIPPED[0]) | (own > _UNCLIPPED[1]))
        cells = functional.adaptive_avg_pool2d(grain, _CELLS)
        cells += _CLIPPED_GRAIN * ~overviews.visible(_CELLS, _CELLS)
        return {self.kind.name: -(functional.avg_pool2d(cells, _WINDOW_CELLS, 1) + _LEAST_GRAIN).log()}

    def read(self, features: Features, density: Density) -> Tensor:
        return features.extras[self.kind.name].amax((1, 2))

    def locate(self, features: Features) -> Tensor:
        """Each cell is as blank as the blankest window that holds it."""
        padded = functional.pad(features.extras[self.kind.name], (_WINDOW_CELLS - 1,) * 4, value=-torch.inf)
        return functional.max_pool2d(padded, _WINDOW_CELLS, 1)
