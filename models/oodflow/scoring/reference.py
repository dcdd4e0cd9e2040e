"""All that a detector knows of normal images' signals: enough to score, explain and watch for drift."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from oodflow.scoring import conformal
from oodflow.scoring.statistics import Statistics
from oodflow.signals import kinds
from oodflow.signals.kinds import Values

TIE = 1e-4
"""Scores this close count as equal, so that rounding cannot carry a calibration image's twin across it."""


def describe(values: Values, own_calibration: bool = False) -> dict[str, Statistics]:
    """The statistics of each signal among `values`."""
    return {key: Statistics.of(values[key], kind, own_calibration) for key, kind in kinds.signals_among(values).items()}


def weighted_surprises(values: Values, statistics: dict[str, Statistics], weights: dict[str, float]) -> Values:
    return {key: each.surprise(values[key]) + np.log(weights[key]) for key, each in statistics.items()}


@dataclass(frozen=True)
class Reference:
    statistics: dict[str, Statistics]
    weights: dict[str, float]
    calibration: Values
    """Every signal and measurement of the calibration images."""

    @classmethod
    def of(cls, validation: Values | None, calibration: Values, weights: dict[str, float]) -> Self:
        """Without validation images, the calibration images describe the signals too."""
        statistics = describe(validation or calibration, own_calibration=not validation)
        return cls(statistics, {key: weights[key] for key in statistics}, calibration)

    def with_signal(self, key: str, calibration: np.ndarray, weight: float) -> Self:
        added = {key: calibration}
        return type(self)(
            self.statistics | describe(added, True), self.weights | {key: weight}, self.calibration | added
        )

    def without_signal(self, key: str) -> Self:
        return replace(self, statistics={name: each for name, each in self.statistics.items() if name != key})

    @cached_property
    def calibration_scores(self) -> np.ndarray:
        found, signals = self.surprises(self.calibration), kinds.signals_among(self.statistics)
        for key, each in self.statistics.items():
            if each.own_calibration:
                found[key] = each.held_out_surprises(self.calibration[key], signals[key]) + np.log(self.weights[key])
        return np.sort(self.fused(found))

    @cached_property
    def usual_measurements(self) -> dict[str, list[float]]:
        """The bounds of each one's central 95%, with its median between them."""
        measured = (key for key in self.calibration if key not in self.statistics)
        return {key: np.quantile(self.calibration[key], [0.025, 0.5, 0.975]).tolist() for key in measured}

    def surprises(self, values: Values) -> Values:
        return weighted_surprises(values, self.statistics, self.weights)

    @staticmethod
    def fused(surprises: Values) -> np.ndarray:
        """Log of the weighted sum of 1 / tail probability: near the largest surprise, and higher if others agree."""
        return np.logaddexp.reduce(list(surprises.values()), axis=0)

    def threshold(self, alpha: float) -> float:
        """Scores above this have a p-value of at most alpha."""
        return float(self.calibration_scores[-conformal.flagged_ranks(alpha, len(self.calibration_scores))]) + TIE

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        return conformal.p_values(scores - TIE, self.calibration_scores)
