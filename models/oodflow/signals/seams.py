"""Edges on a regular grid, as compression blocks, enlarged pixels and misplaced tiles leave them."""

import torch
from torch import Tensor
from torch.nn import functional

from oodflow.encoders.base import Settings
from oodflow.encoders.features import Features
from oodflow.encoders.overviews import Overviews
from oodflow.encoders.photometry import luma
from oodflow.flows.density import Density
from oodflow.runtimes.training import Begin, Tensors
from oodflow.signals import kinds
from oodflow.signals.base import Signal

_PERIODS = (2, 3, 4, 5, 6, 7, 8, 16)
_FAINT = 4 / 255
_LEAST_DEVIATION = 0.02


class Seams(Signal):
    """First differences see a hard step. Third differences see a faint one on a slope."""

    kind = kinds.SEAMS
    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._shape = settings["height"], settings["width"]
        self.register_buffer("mean", torch.zeros(2 * len(_PERIODS)))
        self.register_buffer("deviation", torch.ones(2 * len(_PERIODS)))

    def observe(self, overviews: Overviews, found: Features) -> Tensors:
        grey = luma(overviews.images(*self._shape))[:, 0]
        return {self.kind.name: torch.cat([_on_grids(grey, order) + _on_grids(grey.mT, order) for order in (1, 3)], 1)}

    def fit(self, seen: Features, unseen: Features, density: Density, begin: Begin) -> Tensor:
        deviation, mean = torch.std_mean(seen.extras[self.kind.name], 0)
        self.deviation.copy_(deviation.clamp(min=_LEAST_DEVIATION))
        self.mean.copy_(mean)
        return self.read(seen, density)

    def read(self, features: Features, density: Density) -> Tensor:
        return ((features.extras[self.kind.name] - self.mean) / self.deviation).amax(1)


def _on_grids(grey: Tensor, order: int) -> Tensor:
    """N x periods: by how much the log differences across every so many columns exceed those beside them."""
    strength = functional.pad((grey.diff(order).abs() + _FAINT).log().mean(1), (order // 2,) * 2, "replicate")
    excess = functional.pad(-strength.diff(2) / 2, (1, 2))
    return torch.stack([excess[:, period - 1 :: period].mean(1) for period in _PERIODS], 1)
