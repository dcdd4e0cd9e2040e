"""How far apart two sets of likelihoods lie."""

import math

import numpy as np


def signed_bhattacharyya(normal: np.ndarray, other: np.ndarray) -> float:
    """The Bhattacharyya distance between Gaussians fitted to each set; positive when `normal` has the higher mean."""
    gap = float(normal.mean() - other.mean())
    first, second = max(float(normal.var()), 1e-12), max(float(other.var()), 1e-12)
    distance = gap**2 / (4 * (first + second)) + math.log((first + second) / (2 * math.sqrt(first * second))) / 2
    return distance if gap >= 0 else -distance
