"""Edges on a regular grid, as compression blocks, enlarged pixels and misplaced tiles leave them."""

import torch
from torch import Tensor
from torch.nn import functional

from oodflow.encoders.base import as_images
from oodflow.encoders.photometry import luma
from oodflow.runtimes.training import Begin, Tensors
from oodflow.signals import kinds
from oodflow.signals.base import Encoded, Observations, SignalOutput
from oodflow.signals.quality import QualityConfig, QualitySignal

_PERIODS = (2, 3, 4, 5, 6, 7, 8, 16)
_FAINT = 4 / 255
_LEAST_DEVIATION = 0.02


class Seams(QualitySignal):
    """First differences see a hard step. Third differences see a faint one on a slope."""

    kind = kinds.SEAMS
    useful_beside_patches = False
    mean: Tensor
    deviation: Tensor
    row_grids: Tensor
    column_grids: Tensor

    def __init__(self, config: QualityConfig) -> None:
        super().__init__(config)
        self.register_buffer("mean", torch.zeros(2 * len(_PERIODS)))
        self.register_buffer("deviation", torch.ones(2 * len(_PERIODS)))
        self.register_buffer("row_grids", _grids(config.size[0]), persistent=False)
        self.register_buffer("column_grids", _grids(config.size[1]), persistent=False)

    def observe(self, encoded: Encoded) -> Tensors:
        grey = luma(as_images(encoded.inputs[self.picture]))[:, 0]
        excesses = [
            _excess(grey, order, axis=2) @ self.column_grids + _excess(grey, order, axis=1) @ self.row_grids
            for order in (1, 3)
        ]
        return {"excesses": torch.cat(excesses, 1)}

    def fit(self, training: Observations, validation: Observations, begin: Begin) -> None:
        deviation, self.mean = torch.std_mean(training.tensors["excesses"], 0)
        self.deviation = deviation.clamp(min=_LEAST_DEVIATION)

    def score(self, observed: Tensors, groups: Tensor | None = None) -> SignalOutput:
        return SignalOutput(((observed["excesses"] - self.mean) / self.deviation).amax(1))


def _excess(grey: Tensor, order: int, axis: int) -> Tensor:
    """N x lines: by how much the log differences across each line exceed those across the lines beside it."""
    strength = (grey.diff(order, axis).abs() + _FAINT).log().mean(3 - axis)
    strength = functional.pad(strength, (order // 2,) * 2, "replicate")
    return functional.pad(-strength.diff(2) / 2, (1, 2))


def _grids(lines: int) -> Tensor:
    """Lines x periods: the weights that average every so many lines."""
    on_grid = (torch.arange(1, lines + 1)[:, None] % torch.tensor(_PERIODS) == 0).float()
    return on_grid / on_grid.sum(0)
