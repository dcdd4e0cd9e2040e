"""Whether each place holds the shade, colour and amount of detail that it usually does."""

import torch
from torch import Tensor
from torch.nn import functional

from oodflow.encoders.base import Settings
from oodflow.encoders.features import Features
from oodflow.encoders.overviews import Overviews
from oodflow.encoders.photometry import LUMA_CHROMA
from oodflow.flows.density import Density
from oodflow.runtimes.training import Begin, Tensors
from oodflow.signals import kinds
from oodflow.signals.base import Signal

_CELLS = 16
_LEAST_DEVIATION = 0.02
_POOLED_SHARE = 0.2
_WORST_CELLS = 4


class Arrangement(Signal):
    kind = kinds.ARRANGEMENT
    mean: Tensor
    variance: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._side = _CELLS * (4 if min(settings["height"], settings["width"]) >= 4 * _CELLS else 2)
        self.register_buffer("mean", torch.zeros(4, _CELLS, _CELLS))
        self.register_buffer("variance", torch.ones(4, _CELLS, _CELLS))

    def observe(self, overviews: Overviews, found: Features) -> Tensors:
        images = overviews.images(self._side, self._side)
        planes = torch.einsum("kc,nchw->nkhw", images.new_tensor(LUMA_CHROMA), images)
        planes = planes / (planes[:, :1].mean((2, 3), keepdim=True) + 0.05)
        cells = functional.avg_pool2d(planes, self._side // _CELLS)
        detail = functional.pixel_unshuffle(planes[:, :1], self._side // _CELLS) - cells[:, :1]
        return {self.kind.name: torch.cat([cells, detail.abs().mean(1, keepdim=True)], 1)}

    def fit(self, seen: Features, unseen: Features, density: Density, begin: Begin) -> Tensor:
        variance, mean = torch.var_mean(seen.extras[self.kind.name], 0)
        # A place that was still in a few images may only have been lucky, so it borrows from all the others.
        self.variance.copy_(variance + _POOLED_SHARE * variance.mean((1, 2), keepdim=True) + _LEAST_DEVIATION**2)
        self.mean.copy_(mean)
        return self.read(seen, density)

    def read(self, features: Features, density: Density) -> Tensor:
        return self.locate(features).flatten(1).topk(_WORST_CELLS).values.mean(1)

    def locate(self, features: Features) -> Tensor:
        return ((features.extras[self.kind.name] - self.mean).square() / self.variance).sum(1).sqrt()
