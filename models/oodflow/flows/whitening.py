"""The best Gaussian for a set of features, as an affine map to the standard normal."""

import math

import torch
from torch import Tensor, nn

from oodflow.runtimes.linear import linear

_RIDGE_CANDIDATES = 48
_LEAST_RELATIVE_DEVIATION = 1e-3
"""Directions narrower than this share of the features' size would magnify float32 rounding into the score."""


def standard_normal_log_density(points: Tensor) -> Tensor:
    return -0.5 * (points.double().square().sum(-1) + points.shape[-1] * math.log(2 * math.pi))


class Whitening(nn.Module):
    """y = W (z - mean), where W whitens the covariance plus a ridge. Rows of W run from the widest direction down."""

    mean: Tensor
    matrix: Tensor
    log_determinant: Tensor
    ridge_share: Tensor
    """For each direction, the share of its variance that is ridge and not data."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("matrix", torch.eye(width))
        self.register_buffer("log_determinant", torch.zeros((), dtype=torch.float64))
        self.register_buffer("ridge_share", torch.zeros(width))

    def fit(self, training: Tensor, validation: Tensor, least_deviation: float = 0.0) -> None:
        """Both sets are N x width. The ridge is the one under which the validation set is likeliest."""
        training, validation = training.double(), validation.double()
        mean = training.mean(0)
        centred = training - mean
        variances, directions = torch.linalg.eigh(centred.T @ centred / len(training))
        variances, directions = variances.flip(0).clamp(min=0), directions.flip(1)
        held_out = ((validation - mean) @ directions).square().mean(0)

        size = float(training.square().mean().sqrt())
        least = max(least_deviation, _LEAST_RELATIVE_DEVIATION * size, 1e-6) ** 2
        most = max(float(held_out.mean()), least)
        ridges = torch.logspace(math.log10(least), math.log10(most), _RIDGE_CANDIDATES).to(variances)
        totals = variances + ridges[:, None]
        best = (held_out / totals + totals.log()).sum(1).argmin()

        self.mean.copy_(mean)
        self.matrix.copy_((directions * totals[best].rsqrt()).T)
        self.log_determinant.copy_(-0.5 * totals[best].log().sum())
        self.ridge_share.copy_(ridges[best] / totals[best])

    def forward(self, features: Tensor) -> Tensor:
        return linear(features - self.mean, self.matrix)

    def inverse(self, points: Tensor) -> Tensor:
        """The rows of W are orthogonal."""
        return points / self.matrix.square().sum(1) @ self.matrix + self.mean
