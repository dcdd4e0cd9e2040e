"""The surprise of a value, from too few normal ones to show the shape of their tail."""

from typing import Self

import numpy as np
from pydantic import BaseModel, Field

from oodflow.signals.kinds import PATCHES, SignalKind

_LEVELS = np.array([0.5, 0.75, 0.9, 0.98])


class Tail(BaseModel):
    """The odds against a value grow as a power of its distance from the median, and are 9 to 1 one reach away."""

    median: float
    reach: float = Field(description="From the median to about the 90th percentile; negative if low is strange.")
    shape: float = Field(description="One over that power.")

    @classmethod
    def of(cls, values: np.ndarray, kind: SignalKind) -> Self:
        sign = -1 if kind.low_is_strange else 1
        median, reach = _spread(np.quantile(sign * values, _LEVELS), kind)
        return cls(median=sign * median, reach=sign * reach, shape=kind.tail)

    def surprise(self, values: np.ndarray) -> np.ndarray:
        return _surprise((values - self.median) / self.reach, self.shape)


def held_out_surprises(values: np.ndarray, kind: SignalKind) -> np.ndarray:
    """Each value's surprise under the tail of all the others, so that it is as new to it as a later one will be."""
    values = -values if kind.low_is_strange else values
    ranks, ordered, places = values.argsort().argsort(), np.sort(values), _LEVELS[:, None] * (len(values) - 2)
    below, above = (ordered[index + (index >= ranks)] for index in (places.astype(int), places.astype(int) + 1))
    median, reach = _spread(below + (above - below) * (places % 1), kind)
    return _surprise((values - median) / reach, kind.tail)


def _spread(quantiles: np.ndarray, kind: SignalKind) -> tuple[np.ndarray, np.ndarray]:
    """The 75th percentile lies about half as far out as the 90th, and steadies it.

    A signal that a few normal images drive far is widened to hold them, or it would take all the false alarms. The
    patches are not: their far values are the defects that a folder hides.
    """
    median, near, far, outermost = quantiles
    reach = near - median + (far - median) / 2
    if kind is not PATCHES:
        reach = np.maximum(reach, (outermost - median) * (9**kind.tail - 1) / (49**kind.tail - 1))
    return median, np.maximum(reach, np.maximum(kind.least_reach, 1e-6 * np.abs(median)))


def _surprise(reaches: np.ndarray, shape: float) -> np.ndarray:
    return np.logaddexp(0, np.sign(reaches) * np.log1p((9**shape - 1) * np.abs(reaches)) / shape)
