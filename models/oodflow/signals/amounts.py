"""How much of each thing an image holds, wherever it lies."""

from functools import lru_cache

import torch
from torch import Tensor

from oodflow.encoders.base import Settings
from oodflow.encoders.features import Features
from oodflow.flows.density import Density
from oodflow.flows.whitening import Whitening
from oodflow.runtimes.linear import linear
from oodflow.runtimes.training import Begin, Tensors
from oodflow.signals.base import Signal

_SKETCH_ROWS = 8
_LEAST_DEVIATION = 2e-5
_FAULT_SHARE = 0.005
"""Of an image's cells: the size of change that the test is tuned for."""


class Amounts(Signal):
    """The mean of an image's cells, tested against a change in what a few of them hold.

    Normal means have covariance S, and the cells of one image have covariance W. Replacing a share e of the cells moves
    the mean by about N(0, e²W). The signal is the log-likelihood ratio of that, x'(S⁻¹ - (S + e²W)⁻¹)x, which heeds the
    directions in which cells differ much and totals little. A plain Gaussian drowns those few in all the others.
    """

    mean: Tensor
    matrix: Tensor

    def __init__(self, settings: Settings, width: int, directions: int) -> None:
        super().__init__(settings)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("matrix", torch.zeros(directions, width))

    def totals(self, cells: Tensor) -> Tensors:
        """From N x cells x width. A few random sums of an image's cells have the covariance of the cells."""
        if torch.compiler.is_exporting():  # only a fit reads the sketch
            return {self.kind.name: cells.mean(1)}
        sketch = _signs(cells.shape[1]).to(cells.device) @ cells
        return {self.kind.name: cells.mean(1), f"{self.kind.name} sketch": sketch}

    def fit(self, seen: Features, unseen: Features, density: Density, begin: Begin) -> Tensor:
        means, sketches = seen.extras[self.kind.name], seen.extras[f"{self.kind.name} sketch"].flatten(0, 1).double()
        within = sketches.T @ sketches / len(sketches)
        axes = torch.linalg.eigh(within).eigenvectors[:, -len(self.matrix) :]
        self.mean.copy_(means.mean(0))
        whitening = Whitening(len(self.matrix)).to(means.device)
        training, validation = ((each - self.mean).double() @ axes for each in (means, unseen.extras[self.kind.name]))
        whitening.fit(training, validation, _LEAST_DEVIATION)
        white = whitening.matrix.double() @ axes.T
        ratios, directions = torch.linalg.eigh(_FAULT_SHARE**2 * white @ within @ white.T)
        ratios = ratios.clamp(min=1e-12)
        heed = ratios / (1 + ratios)
        self.matrix.copy_((directions * (heed / heed.sum()).sqrt()).T @ white)
        return self.read(seen, density)

    def read(self, features: Features, density: Density) -> Tensor:
        return linear(features.extras[self.kind.name] - self.mean, self.matrix).square().sum(1)


@lru_cache(maxsize=4)
def _signs(cells: int) -> Tensor:
    """Centred, which comes to the same as centring the cells."""
    signs = (2 * torch.randint(2, (_SKETCH_ROWS, cells), generator=torch.Generator().manual_seed(0)) - 1) / cells**0.5
    return signs - signs.mean(1, keepdim=True)
