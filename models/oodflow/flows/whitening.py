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

    def fit(self, training: Tensor, validation: Tensor, least_deviation: float = 0.0, on_both: bool = False) -> None:
        """Both sets are N x width. The ridge is the one under which the validation set is likeliest.

        With `on_both`, the mean and the covariance are then taken from the two sets together.
        """
        training = training.double()
        validation = validation.double()
        mean, variances, directions = _principal_components(training)
        held_out = ((validation - mean) @ directions).square().mean(0)

        size = float(training.square().mean().sqrt())
        least = max(least_deviation, _LEAST_RELATIVE_DEVIATION * size, 1e-6) ** 2
        most = max(float(held_out.mean()), least)
        ridges = torch.logspace(math.log10(least), math.log10(most), _RIDGE_CANDIDATES).to(variances)
        totals = variances + ridges[:, None]
        ridge = ridges[(held_out / totals + totals.log()).sum(1).argmin()]
        if on_both:
            mean, variances, directions = _principal_components(torch.cat([training, validation]))

        self.mean.copy_(mean)
        self.matrix.copy_((directions * (variances + ridge).rsqrt()).T)
        self.log_determinant.copy_(-0.5 * (variances + ridge).log().sum())
        self.ridge_share.copy_(ridge / (variances + ridge))

    def distances_without(self, features: Tensor, left_out: Tensor, count: int) -> Tensor:
        """Squared Mahalanobis distances, as if the rows `left_out` had not been among the `count` of its fit.

        Taking k rows away changes the covariance by a term of rank k + 1, so the Woodbury identity gives its inverse.
        """
        rest = count - len(left_out)
        matrix = self.matrix.double()
        ridge = self.ridge_share.double()
        deviations = (count / rest * (1 - ridge) + ridge).sqrt()
        points = (features - self.mean).double() @ matrix.T / deviations
        removed = (left_out - self.mean).double() @ matrix.T / deviations
        points = points + removed.sum(0) / rest
        removed = torch.cat([removed, removed.sum(0, keepdim=True) / math.sqrt(rest)])
        inner = rest * torch.eye(len(removed)).to(removed) - removed @ removed.T
        along = removed @ points.T
        return points.square().sum(1) + (along * torch.linalg.solve(inner, along)).sum(0)

    def forward(self, features: Tensor) -> Tensor:
        return linear(features - self.mean, self.matrix)

    def inverse(self, points: Tensor) -> Tensor:
        """The rows of W are orthogonal."""
        return points / self.matrix.square().sum(1) @ self.matrix + self.mean


def _principal_components(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the variances from the largest down, and their directions as columns."""
    mean = rows.mean(0)
    centred = rows - mean
    variances, directions = torch.linalg.eigh(centred.T @ centred / len(rows))
    return mean, variances.flip(0).clamp(min=0), directions.flip(1)
