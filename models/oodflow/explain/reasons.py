"""Why an image got its score."""

import math
from typing import NamedTuple

import numpy as np

from oodflow.results import Reason
from oodflow.scoring.reference import Reference
from oodflow.signals import kinds

_LEAST_DEVIATION = 0.03
"""Measurements are logarithms, so this is a change of 3%."""
_GROSS = 2
_THROUGHOUT = ("brightness", "detail", "noise")


class _Departure(NamedTuple):
    size: float
    key: str
    higher: bool


def changed_throughout(reference: Reference, values: dict[str, float]) -> bool:
    """Whether exposure, focus or noise is far from normal. Every signal answers to that, and none is the cause."""
    found = _departures(reference, values)
    return any(each.size > _GROSS and kinds.kind_of(each.key).name in _THROUGHOUT for each in found)


def explain(
    reference: Reference, values: dict[str, float], surprises: dict[str, float], throughout: bool
) -> list[Reason]:
    """One reason for each signal, the most surprising first. `surprises` are the weighted ones.

    A density says that an image is strange but not how. So where a measurement of the same space is out of the
    ordinary, it is put in that measurement's words. So is any leading signal, if the image is changed `throughout`.
    """
    departures = sorted(_departures(reference, values), reverse=True)
    reasons: list[Reason] = []
    for signal, kind in kinds.signals_among(sorted(surprises, key=lambda key: -surprises[key])).items():
        key, higher = signal, not kind.low_is_strange
        own = [each for each in departures if kinds.space_of(each.key) == kinds.space_of(signal) and kind.is_density]
        if causes := departures if throughout and not reasons else own:
            _, key, higher = cause = causes[0]
            departures.remove(cause)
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
