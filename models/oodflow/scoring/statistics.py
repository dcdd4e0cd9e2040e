"""One signal's distribution over normal images. Needs no torch."""

import math
from statistics import NormalDist
from typing import Self

import numpy as np
from pydantic import BaseModel, Field

LEVELS = np.linspace(0, 1, 101)
_EMPIRICAL_FROM = 200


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

    @classmethod
    def of(cls, values: np.ndarray, low_is_strange: bool) -> Self:
        mean = float(values.mean())
        deviation = max(float(values.std(ddof=1)), 1e-6 * abs(mean), 1e-9)
        parametric = len(values) < _EMPIRICAL_FROM
        if parametric:
            law = NormalDist(mean, deviation)
            quantiles = [law.inv_cdf(level) for level in LEVELS.clip(0.001, 0.999)]
        else:
            quantiles = np.quantile(values, LEVELS).tolist()
        return cls(
            count=len(values),
            mean=mean,
            deviation=deviation,
            quantiles=quantiles,
            histogram=Histogram.of(values),
            low_is_strange=low_is_strange,
            parametric=parametric,
        )

    def percentile(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self.quantiles, 100 * LEVELS)

    def z_score(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) / self.deviation
