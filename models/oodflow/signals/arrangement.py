"""Whether each place holds the shade, colour and amount of detail that it usually does."""

from collections.abc import Mapping
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from oodflow.encoders.base import Encoder, FitContext, as_images
from oodflow.encoders.photometry import LUMA_CHROMA
from oodflow.inputs.specs import InputSpec, Overview
from oodflow.runtimes.training import Begin, Tensors
from oodflow.signals import kinds
from oodflow.signals.base import Encoded, Observations, SignalConfig, SignalOutput
from oodflow.signals.quality import QualityConfig, QualitySignal

_CELLS = 16
_LEAST_DEVIATION = 0.02
_POOLED_SHARE = 0.2
_WORST_CELLS = 4


class ArrangementConfig(QualityConfig):
    reach: int = 0
    """By how many pixels of the small picture the whole scene may have moved. The position that fits best counts."""


class Arrangement(QualitySignal):
    kind = kinds.ARRANGEMENT
    Config = ArrangementConfig
    config: ArrangementConfig
    mean: Tensor
    variance: Tensor
    luma_chroma: Tensor

    def __init__(self, config: ArrangementConfig) -> None:
        super().__init__(config)
        self._cell = _cell_side(config)
        self.register_buffer("mean", torch.zeros(4, _CELLS, _CELLS))
        self.register_buffer("variance", torch.ones(4, _CELLS, _CELLS))
        self.register_buffer("luma_chroma", torch.tensor(LUMA_CHROMA), persistent=False)

    @classmethod
    def configure(cls, encoders: Mapping[str, Encoder], context: FitContext) -> list[SignalConfig]:
        """Under a tolerance, the edges of moved images would otherwise drown a swapped part."""
        configs = [ArrangementConfig(**each.model_dump()) for each in super().configure(encoders, context)]
        for config in configs:
            config.reach = int(context.config.tolerance != "none" and _cell_side(config) > 2)
        return list(configs)

    @property
    def picture(self) -> InputSpec:
        return Overview(_CELLS * self._cell, _CELLS * self._cell)

    def observe(self, encoded: Encoded) -> Tensors:
        levels = encoded.inputs[self.picture]
        return {"levels": levels, "cells": self._cells(self._planes(levels))}

    def fit(self, training: Observations, validation: Observations, begin: Begin) -> None:
        variance, self.mean = torch.var_mean(training.tensors["cells"], 0)
        # A place that was still in a few images may only have been lucky, so it borrows from all the others.
        self.variance = variance + _POOLED_SHARE * variance.mean((1, 2), keepdim=True) + _LEAST_DEVIATION**2

    def score(self, observed: Tensors, groups: Tensor | None = None) -> SignalOutput:
        cells = self._moved_cells(observed["levels"]) if self.config.reach else observed["cells"][:, None]
        distances = ((cells - self.mean).square() / self.variance).sum(2).sqrt()
        least, position = distances.flatten(2).topk(_WORST_CELLS).values.mean(2).min(1)
        chosen = position[:, None, None, None].expand(-1, 1, _CELLS, _CELLS)
        return SignalOutput(least, distances.gather(1, chosen)[:, 0])

    def _planes(self, levels: Tensor) -> Tensor:
        planes = torch.einsum("kc,nchw->nkhw", self.luma_chroma, as_images(levels))
        return planes / (planes[:, :1].mean((2, 3), keepdim=True) + 0.05)

    def _cells(self, planes: Tensor) -> Tensor:
        cells = functional.avg_pool2d(planes, self._cell)
        detail = functional.pixel_unshuffle(planes[:, :1], self._cell) - cells[:, :1]
        return torch.cat([cells, detail.abs().mean(1, keepdim=True)], 1)

    def _moved_cells(self, levels: Tensor) -> Tensor:
        """N x positions x 4 x rows x columns."""
        side = _CELLS * self._cell
        padded = functional.pad(self._planes(levels), [self.config.reach] * 4, "replicate")
        corners = product(range(2 * self.config.reach + 1), repeat=2)
        moved = torch.stack([padded[:, :, top : top + side, left : left + side] for top, left in corners], 1)
        return self._cells(moved.flatten(0, 1)).unflatten(0, (-1, moved.shape[1]))


def _cell_side(config: QualityConfig) -> int:
    return 4 if min(config.size) >= 4 * _CELLS else 2
