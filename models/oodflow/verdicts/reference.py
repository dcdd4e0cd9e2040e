"""All that a detector knows of normal images' signals: enough to score, explain and watch for drift."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from oodflow.signals import kinds
from oodflow.signals.kinds import Values
from oodflow.verdicts import conformal
from oodflow.verdicts.statistics import Statistics

_TIE = 1e-4
"""Scores this close count as equal, so that rounding cannot carry a calibration image's twin across it."""


def describe(values: Values) -> dict[str, Statistics]:
    """The statistics of each signal among `values`."""
    return {key: Statistics.of(values[key], kind.low_is_strange) for key, kind in kinds.signals_among(values).items()}


def weighted_surprises(values: Values, statistics: dict[str, Statistics], weights: dict[str, float]) -> Values:
    return {key: each.surprise(values[key]) + np.log(weights[key]) for key, each in statistics.items()}


@dataclass(frozen=True)
class Reference:
    statistics: dict[str, Statistics]
    weights: dict[str, float]
    calibration: Values
    """Every signal and measurement of the calibration images."""

    @classmethod
    def of(cls, validation: Values, calibration: Values, training_images: int) -> Self:
        return cls(describe(validation), kinds.weights(validation, training_images), calibration)

    @cached_property
    def calibration_scores(self) -> np.ndarray:
        return np.sort(self.scores(self.calibration))

    @cached_property
    def usual_measurements(self) -> dict[str, list[float]]:
        """The bounds of each one's central 95%, with its median between them."""
        measured = (key for key in self.calibration if key not in self.statistics)
        return {key: np.quantile(self.calibration[key], [0.025, 0.5, 0.975]).tolist() for key in measured}

    def surprises(self, values: Values) -> Values:
        return weighted_surprises(values, self.statistics, self.weights)

    def scores(self, values: Values) -> np.ndarray:
        """Log of the weighted sum of 1 / tail probability: near the largest surprise, and higher if others agree."""
        return np.logaddexp.reduce(list(self.surprises(values).values()), axis=0)

    def threshold(self, alpha: float) -> float:
        """Scores above this have a p-value of at most alpha."""
        return float(self.calibration_scores[-conformal.flagged_ranks(alpha, len(self.calibration_scores))]) + _TIE

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        return conformal.p_values(scores - _TIE, self.calibration_scores)
