"""What a detector knows of normal images' values: enough to decide, explain and watch for drift. Needs no torch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oodflow.scoring import conformal
from oodflow.scoring.statistics import Statistics
from oodflow.signals.kinds import Values


@dataclass(frozen=True)
class Reference:
    statistics: dict[str, Statistics]
    """Of each signal."""
    calibration: Values
    """Every signal and measurement of the calibration images as they were given, without any tolerated change."""
    calibration_scores: np.ndarray
    """In rising order."""
    own_threshold: float | None = None
    """One that the user has chosen. It decides in place of any alpha."""

    @cached_property
    def usual_measurements(self) -> dict[str, list[float]]:
        """The bounds of each one's central 95%, with its median between them."""
        measured = (key for key in self.calibration if key not in self.statistics)
        return {key: np.quantile(self.calibration[key], [0.025, 0.5, 0.975]).tolist() for key in measured}

    def threshold(self, alpha: float) -> float:
        """Scores above this are flagged."""
        if self.own_threshold is not None:
            return self.own_threshold
        return conformal.threshold(self.calibration_scores, alpha)

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        return conformal.p_values(scores - conformal.TIE, self.calibration_scores)
