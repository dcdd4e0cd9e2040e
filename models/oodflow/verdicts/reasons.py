"""Why an image got its score."""

import math
from typing import NamedTuple

import numpy as np

from oodflow.results import Reason
from oodflow.signals import kinds
from oodflow.verdicts.reference import Reference

_LEAST_DEVIATION = 0.03
"""Measurements are logarithms, so this is a change of 3%."""


class _Departure(NamedTuple):
    size: float
    key: str
    higher: bool


def explain(reference: Reference, values: dict[str, float], surprises: dict[str, float]) -> list[Reason]:
    """One reason for each signal, the most surprising first. `surprises` are the weighted ones.

    A density says that an image is strange but not how. So where a measurement of the same space is out of the
    ordinary, the space's leading signal is put in that measurement's words.
    """
    departures = sorted(_departures(reference, values), reverse=True)
    reasons = []
    for signal in sorted(surprises, key=lambda key: -surprises[key]):
        key, higher = signal, not reference.statistics[signal].low_is_strange
        cause = next((each for each in departures if kinds.space_of(each.key) == kinds.space_of(signal)), None)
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
                surprise=surprises[signal] - math.log(reference.weights[signal]),
                measurement=kinds.kind_of(key).name,
                direction="higher" if higher else "lower",
                text=f"{kinds.comparative(key, higher)} than {math.floor(1000 * share) / 10:g}% of normal images",
            )
        )
    return reasons


def _departures(reference: Reference, values: dict[str, float]) -> list[_Departure]:
    found = []
    for key, (low, middle, high) in reference.usual_measurements.items():
        if not low - _LEAST_DEVIATION <= (value := values[key]) <= high + _LEAST_DEVIATION:
            reach = max(high - middle if value > middle else middle - low, 2 * _LEAST_DEVIATION)
            found.append(_Departure(abs(value - middle) / reach, key, bool(value > middle)))
    return found


def _share_passed(normal: np.ndarray, value: float, higher: bool) -> float:
    return int(np.sum(normal < value if higher else normal > value)) / (len(normal) + 1)
