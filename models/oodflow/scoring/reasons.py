"""Why an image got its score."""

import math
from typing import NamedTuple

import numpy as np

from oodflow.results import Reason
from oodflow.scoring import signals
from oodflow.scoring.reference import Reference
from oodflow.scoring.wording import comparative

_REMARKABLE = 0.975
_LEAST_DEVIATION = 0.03
"""Measurements are logarithms, so this is a change of 3%."""


class _Departure(NamedTuple):
    size: float
    key: str
    higher: bool


def explain(reference: Reference, values: dict[str, float]) -> list[Reason]:
    """One reason for each signal, the most surprising first.

    A density says that an image is strange but not how. So where a measurement of the same space is out of the
    ordinary, the space's leading signal is put in that measurement's words.
    """
    surprises = reference.surprises({key: np.array([value]) for key, value in values.items()})
    departures = sorted(_departures(reference, values), reverse=True)
    reasons = []
    for signal in sorted(surprises, key=lambda key: -surprises[key][0]):
        key, higher = signal, not reference.statistics[signal].low_is_strange
        cause = next((each for each in departures if signals.space_of(each.key) == signals.space_of(signal)), None)
        if cause:
            departures.remove(cause)
            key, higher = cause.key, cause.higher
        share = _share_passed(reference.calibration[key], values[key], higher)
        if share < 0.5:
            higher = not higher
            share = _share_passed(reference.calibration[key], values[key], higher)
        reasons.append(
            Reason(
                signal=signal,
                surprise=float(surprises[signal][0] - math.log(reference.weights[signal])),
                measurement=signals.kind_of(key),
                direction="higher" if higher else "lower",
                text=f"{comparative(key, higher)} than {math.floor(1000 * share) / 10:g}% of normal images",
            )
        )
    return reasons


def _departures(reference: Reference, values: dict[str, float]) -> list[_Departure]:
    found = []
    for key, normal in reference.calibration.items():
        low, middle, high = np.quantile(normal, [1 - _REMARKABLE, 0.5, _REMARKABLE])
        value = values[key]
        if key not in reference.statistics and not low - _LEAST_DEVIATION <= value <= high + _LEAST_DEVIATION:
            reach = max(high - middle if value > middle else middle - low, 2 * _LEAST_DEVIATION)
            found.append(_Departure(abs(value - middle) / reach, key, bool(value > middle)))
    return found


def _share_passed(normal: np.ndarray, value: float, higher: bool) -> float:
    return int(np.sum(normal < value if higher else normal > value)) / (len(normal) + 1)
