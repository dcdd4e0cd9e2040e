"""How much of each thing an image holds, wherever it lies."""

from functools import lru_cache
from typing import ClassVar

import torch
from torch import Tensor

from oodflow.flows.whitening import Whitening
from oodflow.runtimes.linear import linear
from oodflow.runtimes.training import Begin, Tensors
from oodflow.signals.base import Encoded, ImageSignal, Observations, SignalConfig, SignalOutput

_SKETCH_ROWS = 8
_FAULT_SHARE = 0.005
"""Of an image's cells: the size of change that the test is tuned for."""


class Amounts(ImageSignal):
    """The mean of an image's cells, tested against a change in what a few of them hold.

    Normal means have covariance S, and the cells of one image have covariance W. Replacing a share e of the cells moves
    the mean by about N(0, e²W). The signal is the log-likelihood ratio of that, x'(S⁻¹ - (S + e²W)⁻¹)x, which heeds the
    directions in which cells differ much and totals little. A plain Gaussian drowns those few in all the others.
    """

    least_deviation: ClassVar[float] = 2e-5
    """Assumed of normal means in any direction, however little the fit saw."""
    mean: Tensor
    matrix: Tensor

    def __init__(self, config: SignalConfig) -> None:
        super().__init__(config)
        self.register_buffer("mean", torch.zeros(0))
        self.register_buffer("matrix", torch.zeros(0, 0))

    def cells(self, encoded: Encoded) -> Tensor:
        """N x cells x width."""
        raise NotImplementedError

    def observe(self, encoded: Encoded) -> Tensors:
        """A few random sums of an image's cells have the covariance of the cells."""
        cells = self.cells(encoded)
        return {"mean": cells.mean(1), "sketch": _signs(cells.shape[1]).to(cells.device) @ cells}

    def fit(self, training: Observations, validation: Observations, begin: Begin) -> None:
        means = training.tensors["mean"]
        sketches = training.tensors["sketch"].flatten(0, 1).double()
        within = sketches.T @ sketches / len(sketches)
        self.mean = means.mean(0)
        whitening = Whitening(len(self.mean)).to(means.device)
        whitening.fit(means - self.mean, validation.tensors["mean"] - self.mean, self.least_deviation)
        white = whitening.matrix.double()
        ratios, directions = torch.linalg.eigh(_FAULT_SHARE**2 * white @ within @ white.T)
        ratios = ratios.clamp(min=1e-12)
        heed = ratios / (1 + ratios)
        self.matrix = ((directions * (heed / heed.sum()).sqrt()).T @ white).float()

    def score(self, observed: Tensors, groups: Tensor | None = None) -> SignalOutput:
        return SignalOutput(linear(observed["mean"] - self.mean, self.matrix).square().sum(1))

    def forward(self, encoded: Encoded) -> SignalOutput:
        return self.score({"mean": self.cells(encoded).mean(1)})  # only a fit needs the sketch


@lru_cache(maxsize=4)
def _signs(cells: int) -> Tensor:
    """Centred, which comes to the same as centring the cells."""
    signs = (2 * torch.randint(2, (_SKETCH_ROWS, cells), generator=torch.Generator().manual_seed(0)) - 1) / cells**0.5
    return signs - signs.mean(1, keepdim=True)
