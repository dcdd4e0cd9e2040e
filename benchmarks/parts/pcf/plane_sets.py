"""The eight sets in the plane on which the slides measure their flows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from sklearn.datasets import make_moons


class PlaneSet(NamedTuple):
    clean: Callable[[Generator, int], np.ndarray]
    """Gives N points as complex numbers."""
    noise: float
    slides_log_p: float

    def draw(self, count: int, seed: int) -> torch.Tensor:
        random = np.random.default_rng(seed)
        points = self.clean(random, count)
        return torch.tensor(np.stack([points.real, points.imag], 1) + random.normal(0, self.noise, (count, 2))).float()


def _points(random: Generator, count: int) -> np.ndarray:
    t = random.normal(size=count)
    return 5 * np.exp(1j * t) + np.exp(-5j * t)


def _circles(random: Generator, count: int) -> np.ndarray:
    return random.choice([2, 4], count) * np.exp(2j * math.pi * random.random(count))


def _caret(random: Generator, count: int) -> np.ndarray:
    t = random.uniform(-math.pi, math.pi, count)
    return t + 1j * np.cos(t)


def _swirl(random: Generator, count: int) -> np.ndarray:
    u = random.random(count)
    return random.choice([-1, 1], count) * u * np.exp(2j * math.pi * u)


def _grid(random: Generator, count: int) -> np.ndarray:
    return random.choice(np.linspace(-10, 10, 4), (count, 2)) @ [1, 1j]


def _moons(random: Generator, count: int) -> np.ndarray:
    return make_moons(count, random_state=random.integers(2**31))[0] @ [1, 1j]


def _pinwheel(random: Generator, count: int) -> np.ndarray:
    blade = 3 + random.normal(size=count) + 1j * math.sqrt(0.1) * random.normal(size=count)
    return blade * np.exp(1j * math.pi * (2 * random.integers(5, size=count) / 5 - abs(blade) ** 2 / 122))


def _swiss_roll(random: Generator, count: int) -> np.ndarray:
    t = random.uniform(1.5 * math.pi, 4.5 * math.pi, count)
    return t * np.exp(1j * t)


SETS = {
    "points": PlaneSet(_points, 0.06, -1.62),
    "circles": PlaneSet(_circles, 0.15, -3.12),
    "caret": PlaneSet(_caret, 0.2, -1.89),
    "swirl": PlaneSet(_swirl, 0.05, -0.20),
    "grid": PlaneSet(_grid, 1.25, -6.02),
    "moons": PlaneSet(_moons, 0.07, -0.66),
    "pinwheel": PlaneSet(_pinwheel, 0, -3.29),
    "swiss_roll": PlaneSet(_swiss_roll, 0.3, -4.68),
}
