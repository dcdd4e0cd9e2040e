"""The surprise of a value, from too few normal ones to show the shape of their tail."""

from typing import Self

import numpy as np
from pydantic import BaseModel, Field

_LEVELS = np.array([0.5, 0.75, 0.9])


class Tail(BaseModel):
    """The odds against a value grow as a power of its distance from the median, and are 9 to 1 one reach away."""

    median: float
    reach: float = Field(description="From the median to about the 90th percentile; negative if low is strange.")
    shape: float = Field(description="One over that power.")

    @classmethod
    def of(cls, values: np.ndarray, sign: int, shape: float, least_reach: float) -> Self:
        median, reach = _spread(np.quantile(sign * values, _LEVELS), least_reach)
        return cls(median=sign * median, reach=sign * reach, shape=shape)

    def surprise(self, values: np.ndarray) -> np.ndarray:
        return _surprise((values - self.median) / self.reach, self.shape)


def held_out_surprises(values: np.ndarray, sign: int, shape: float, least_reach: float) -> np.ndarray:
    """Each value's surprise under the tail of all the others, so that it is as new to it as a later one will be."""
    ranks = (sign * values).argsort().argsort()
    ordered, places = np.sort(sign * values), _LEVELS[:, None] * (len(values) - 2)
    below, above = (ordered[index + (index >= ranks)] for index in (places.astype(int), places.astype(int) + 1))
    median, reach = _spread(below + (above - below) * (places % 1), least_reach)
    return _surprise((sign * values - median) / reach, shape)


def _spread(quantiles: np.ndarray, least_reach: float) -> tuple[np.ndarray, np.ndarray]:
    """The 75th percentile lies about half as far out as the 90th, and steadies it."""
    median, near, far = quantiles
    return median, np.maximum(near - median + (far - median) / 2, np.maximum(least_reach, 1e-6 * np.abs(median)))


def _surprise(reaches: np.ndarray, shape: float) -> np.ndarray:
    return np.logaddexp(0, np.sign(reaches) * np.log1p((9**shape - 1) * np.abs(reaches)) / shape)
