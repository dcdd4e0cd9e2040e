"""The laws by which formats 1 and 2 turn a value into a surprise: -log of the share of normal images that are stranger.

Needs no torch.
"""

import numpy as np
import scipy
from pydantic import BaseModel

from oodflow.scoring.statistics import LEVELS, Statistics
from oodflow.signals.kinds import Values, kind_of

_TAIL = 5
"""Percent of normal images in the Pareto tail."""
_DEGREES_OF_FREEDOM = 3
_TAIL_LEVELS = np.array([0.5, 0.75, 0.9, 0.98])
_LEAST_REACHES = {"count": 0.5, "palette": 0.5, "arrangement": 0.2, "blank": 0.2, "seams": 0.3, "likeness": 0.01}


class PowerTail(BaseModel):
    """The odds against a value grow as a power of its distance from the median, and are 9 to 1 one reach away."""

    median: float
    reach: float
    shape: float


class Law(Statistics):
    tail_scale: float | None
    tail_shape: float | None
    assumed_tail: PowerTail | None = None
    doubled_from: float | None = None
    own_calibration: bool = False

    def surprise(self, values: np.ndarray) -> np.ndarray:
        return self._steepened(self._rarity(values))

    def calibration_surprises(self, key: str, values: np.ndarray) -> np.ndarray:
        """Where the law came from these same values, each is judged by the tail of all the others."""
        if not (self.own_calibration and self.assumed_tail):
            return self.surprise(values)
        shape = self.assumed_tail.shape
        values = -values if self.low_is_strange else values
        ranks = values.argsort().argsort()
        ordered = np.sort(values)
        places = _TAIL_LEVELS[:, None] * (len(values) - 2)
        below, above = (ordered[index + (index >= ranks)] for index in (places.astype(int), places.astype(int) + 1))
        median, near, far, outermost = below + (above - below) * (places % 1)
        reach = near - median + (far - median) / 2
        name = kind_of(key).name
        if name != "patches":
            reach = np.maximum(reach, (outermost - median) * (9**shape - 1) / (49**shape - 1))
        reach = np.maximum(reach, np.maximum(_LEAST_REACHES.get(name, 1e-9), 1e-6 * np.abs(median)))
        return self._steepened(_power_surprise((values - median) / reach, shape))

    def _steepened(self, rarity: np.ndarray) -> np.ndarray:
        return rarity if self.doubled_from is None else rarity + (rarity - self.doubled_from).clip(min=0)

    def _rarity(self, values: np.ndarray) -> np.ndarray:
        tail = self.assumed_tail
        if tail:
            return _power_surprise((values - tail.median) / tail.reach, tail.shape)
        if self.tail_scale is None or self.tail_shape is None:
            inwards = self.z_score(values) * (1 if self.low_is_strange else -1)
            return -np.log(scipy.special.stdtr(_DEGREES_OF_FREEDOM, inwards))
        knots = np.array(self.quantiles)
        if self.low_is_strange:
            values = -values
            knots = -knots[::-1]
        body = np.interp(values, knots[:-_TAIL], -np.log1p(-LEVELS[:-_TAIL]))
        excess = (values - knots[-_TAIL - 1]).clip(min=0)
        return body + np.log1p(self.tail_shape * excess / self.tail_scale) / self.tail_shape


class SurprisesConfig(BaseModel):
    laws: dict[str, Law]
    weights: dict[str, float]
    heat_scale: float

    def calibration_scores(self, calibration: Values) -> np.ndarray:
        """These formats stored the calibration images' values, but not their scores."""
        terms = [
            law.calibration_surprises(key, calibration[key]) + np.log(self.weights[key])
            for key, law in self.laws.items()
        ]
        return np.sort(np.logaddexp.reduce(terms, axis=0))


def _power_surprise(reaches: np.ndarray, shape: float) -> np.ndarray:
    return np.logaddexp(0, np.sign(reaches) * np.log1p((9**shape - 1) * np.abs(reaches)) / shape)
