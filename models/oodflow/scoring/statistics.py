"""One signal's distribution over normal images, and the surprise of a new value."""

import math
from statistics import NormalDist
from typing import Self

import numpy as np
import scipy
from pydantic import BaseModel, Field

from oodflow.scoring import tails
from oodflow.signals.kinds import SignalKind

_LEVELS = np.linspace(0, 1, 101)
_TAIL = 5
"""Percent of normal images in the tail."""
_TAIL_SHAPES = (0.001, 0.5)
_EMPIRICAL_FROM = 200
_FAR_SURPRISE = 4.5
_NORMAL = NormalDist()
_DEGREES_OF_FREEDOM = 3
"""Of the t law that stands in where no tail is stored."""


class Histogram(BaseModel):
    edges: list[float]
    counts: list[int]

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """The outermost 0.5% on each side fall into the end bins, so that one outlier cannot flatten the picture."""
        low, high = np.quantile(values, [0.005, 0.995])
        bins = min(40, math.ceil(2 * math.sqrt(len(values))))
        counts, edges = np.histogram(values.clip(low, high), bins, (low, max(high, low + 1e-6)))
        return cls(edges=edges.tolist(), counts=counts.tolist())


class Statistics(BaseModel):
    count: int
    mean: float
    deviation: float
    quantiles: list[float] = Field(description="The 0th to the 100th percentile.")
    histogram: Histogram
    low_is_strange: bool
    parametric: bool = Field(description="Whether the quantiles are a fitted normal's, for want of images.")
    tail_scale: float | None = Field(description="Of the generalised Pareto law that the strangest 5% follow.")
    tail_shape: float | None
    assumed_tail: tails.Tail | None = Field(default=None, description="In place of that law, for want of images.")
    doubled_from: float | None = Field(default=None, description="Surprise beyond this counts double.")
    own_calibration: bool = Field(default=False, description="Whether these are the calibration images' values.")

    @classmethod
    def of(cls, values: np.ndarray, kind: SignalKind, own_calibration: bool = False) -> Self:
        mean, low_is_strange = float(values.mean()), kind.low_is_strange
        deviation = max(float(values.std(ddof=1)), 1e-6 * abs(mean), 1e-9)
        if parametric := own_calibration or len(values) < _EMPIRICAL_FROM:
            quantiles = mean + deviation * np.array([_NORMAL.inv_cdf(level) for level in _LEVELS.clip(0.001, 0.999)])
            tail_scale = tail_shape = None
        else:
            quantiles = np.quantile(values, _LEVELS)
            strange = np.sort(-values if low_is_strange else values)[-(len(values) * _TAIL // 100) - 1 :]
            tail_scale, tail_shape = _pareto_tail(
                strange[1:] - strange[0] + max(0.001 * deviation, kind.least_reach / 4)
            )
        return cls(
            count=len(values),
            mean=mean,
            deviation=deviation,
            quantiles=quantiles.tolist(),
            histogram=Histogram.of(values),
            low_is_strange=low_is_strange,
            parametric=parametric,
            tail_scale=tail_scale,
            tail_shape=tail_shape,
            assumed_tail=tails.Tail.of(values, kind) if parametric else None,
            doubled_from=_FAR_SURPRISE if kind.is_specialist else None,
            own_calibration=own_calibration,
        )

    def held_out_surprises(self, values: np.ndarray, kind: SignalKind) -> np.ndarray:
        return self._steepened(tails.held_out_surprises(values, kind))

    def percentile(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self.quantiles, 100 * _LEVELS)

    def z_score(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) / self.deviation

    def surprise(self, values: np.ndarray) -> np.ndarray:
        return self._steepened(self._rarity(values))

    def _steepened(self, rarity: np.ndarray) -> np.ndarray:
        return rarity if self.doubled_from is None else rarity + (rarity - self.doubled_from).clip(min=0)

    def _rarity(self, values: np.ndarray) -> np.ndarray:
        """-log of the share of normal images that are stranger, continued by a Pareto tail, or under an assumed law."""
        if self.assumed_tail:
            return self.assumed_tail.surprise(values)
        if self.tail_scale is None or self.tail_shape is None:
            inwards = self.z_score(values) * (1 if self.low_is_strange else -1)
            return -np.log(scipy.special.stdtr(_DEGREES_OF_FREEDOM, inwards))
        knots = np.array(self.quantiles)
        if self.low_is_strange:
            values, knots = -values, -knots[::-1]
        body = np.interp(values, knots[:-_TAIL], -np.log1p(-_LEVELS[:-_TAIL]))
        excess = (values - knots[-_TAIL - 1]).clip(min=0)
        return body + np.log1p(self.tail_shape * excess / self.tail_scale) / self.tail_shape


def _pareto_tail(excess: np.ndarray) -> tuple[float, float]:
    """The scale and shape of a generalised Pareto law for sorted, positive values.

    The shape is by probability-weighted moments, and is kept between an exponential's and a heavy tail's. The scale is
    from the median, which survives the few strays in any "normal" folder.
    """
    mean, weighted = excess.mean(), (excess * (1 - (np.arange(len(excess)) + 0.65) / len(excess))).mean()
    shape = float(np.clip(2 - mean / (mean - 2 * weighted), *_TAIL_SHAPES))
    return float(np.median(excess)) * shape / (2**shape - 1), shape
