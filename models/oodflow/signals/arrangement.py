"""Whether each place holds the shade, colour and amount of detail that it usually does."""

import torch
from torch import Tensor
from torch.nn import functional

from oodflow.encoders.base import as_images
from oodflow.encoders.photometry import LUMA_CHROMA
from oodflow.inputs.specs import InputSpec, Overview
from oodflow.runtimes.training import Begin, Tensors
from oodflow.signals import kinds
from oodflow.signals.base import Encoded, Observations, SignalOutput
from oodflow.signals.quality import QualityConfig, QualitySignal

_CELLS = 16
_LEAST_DEVIATION = 0.02
_POOLED_SHARE = 0.2
_WORST_CELLS = 4


class Arrangement(QualitySignal):
    kind = kinds.ARRANGEMENT
    mean: Tensor
    variance: Tensor
    luma_chroma: Tensor

    def __init__(self, config: QualityConfig) -> None:
        super().__init__(config)
        self._cell = 4 if min(config.size) >= 4 * _CELLS else 2
        self.register_buffer("mean", torch.zeros(4, _CELLS, _CELLS))
        self.register_buffer("variance", torch.ones(4, _CELLS, _CELLS))
        self.register_buffer("luma_chroma", torch.tensor(LUMA_CHROMA), persistent=False)

    @property
    def picture(self) -> InputSpec:
        return Overview(_CELLS * self._cell, _CELLS * self._cell)

    def observe(self, encoded: Encoded) -> Tensors:
        planes = torch.einsum("kc,nchw->nkhw", self.luma_chroma, as_images(encoded.inputs[self.picture]))
        planes = planes / (planes[:, :1].mean((2, 3), keepdim=True) + 0.05)
        cells = functional.avg_pool2d(planes, self._cell)
        detail = functional.pixel_unshuffle(planes[:, :1], self._cell) - cells[:, :1]
        return {"cells": torch.cat([cells, detail.abs().mean(1, keepdim=True)], 1)}

    def fit(self, training: Observations, validation: Observations, begin: Begin) -> None:
        variance, self.mean = torch.var_mean(training.tensors["cells"], 0)
        # A place that was still in a few images may only have been lucky, so it borrows from all the others.
        self.variance = variance + _POOLED_SHARE * variance.mean((1, 2), keepdim=True) + _LEAST_DEVIATION**2

    def score(self, observed: Tensors, groups: Tensor | None = None) -> SignalOutput:
        distances = ((observed["cells"] - self.mean).square() / self.variance).sum(1).sqrt()
        return SignalOutput(distances.flatten(1).topk(_WORST_CELLS).values.mean(1), distances)
