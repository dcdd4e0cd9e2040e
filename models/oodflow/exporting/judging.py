"""From signals to the score and the p-value: `Reference` and `Lessons.judge`, in tensors and for one image."""

import numpy as np
import torch
from torch import Tensor

from oodflow.runtimes.training import Tensors
from oodflow.scoring import lessons as learning
from oodflow.scoring.lessons import LIKENESS, Lessons
from oodflow.scoring.reference import TIE, Reference
from oodflow.scoring.statistics import Statistics

_TABLE_ERROR = 1e-4
_HALVINGS, _MOST_DEVIATIONS = 24, 1e12


class Judge:
    def __init__(self, reference: Reference, lessons: Lessons) -> None:
        self._lessons = lessons
        self._tables = {key: _table(each, reference.weights[key]) for key, each in reference.statistics.items()}
        self._ordinary = {key: float(lessons.ordinary(key, reference)) for key in reference.statistics}
        self._allowances = lessons.allowances(reference) if lessons.fine else {}
        self._calibration = torch.tensor(reference.calibration_scores)

    def surprises(self, values: Tensors, traits: Tensors) -> Tensor:
        """Weighted, in the order of the reference's statistics."""
        lessons = self._lessons
        departures = [
            (traits[name].double() - torch.tensor(mean)) / torch.tensor(scale)
            for name, (mean, scale) in (lessons._usual.items() if lessons.fine or lessons.defects else ())
        ]
        if lessons.defects:
            values = values | {
                LIKENESS: (torch.cat(departures, 1) @ torch.tensor(lessons._defect_directions.T)).amax(1)
            }
        found = {key: _interpolated(values[key].double(), *table) for key, table in self._tables.items()}
        if lessons.fine:
            resemblance = self._resemblance(departures)
            for key, own in found.items():
                allowed = (resemblance * torch.tensor(self._allowances[key])).amax(1)
                found[key] = torch.maximum(own - allowed, own.clamp(max=self._ordinary[key]))
        return torch.cat(list(found.values()))

    def verdict(self, surprises: Tensor) -> tuple[Tensor, Tensor]:
        """The score and the p-value."""
        score = surprises.amax(0, keepdim=True)
        score = score + (surprises - score).exp().sum().log()
        higher = (self._calibration >= score - TIE).double().sum(0, keepdim=True)
        return score, (1 + higher) / (1 + len(self._calibration))

    def _resemblance(self, departures: list[Tensor]) -> Tensor:
        products = own_sizes = fine_sizes = torch.zeros((), dtype=torch.float64)
        for own, fine in zip(departures, self._lessons._fine_departures, strict=True):
            say = torch.tensor(learning._say(fine).T)
            products = products + say * (own @ torch.tensor(fine.T))
            own_sizes = own_sizes + say * (own * own).sum(1, keepdim=True)
            fine_sizes = fine_sizes + say * torch.tensor(np.square(fine).sum(1))
        cosines, strengths = products / (own_sizes * fine_sizes + 1e-12).sqrt(), products / (fine_sizes + 1e-12)
        return _ramp(cosines, *learning._COSINES) * _ramp(strengths, *learning._STRENGTHS)


def _table(statistics: Statistics, weight: float) -> tuple[Tensor, Tensor]:
    """Values and their weighted surprises, so close together that straight lines serve for whichever law it has."""
    reach = np.arcsinh(_MOST_DEVIATIONS)
    knots = np.union1d(
        statistics.mean + statistics.deviation * np.sinh(np.linspace(-reach, reach, 200)), statistics.quantiles
    )
    for _ in range(_HALVINGS):
        found, gaps = statistics.surprise(knots), np.diff(knots)
        errors = [
            np.abs(statistics.surprise(knots[:-1] + share * gaps) - found[:-1] - share * np.diff(found))
            for share in (1 / 3, 2 / 3)
        ]
        knots = np.union1d(knots, (knots[:-1] + gaps / 2)[np.maximum(*errors) > _TABLE_ERROR])
    return torch.tensor(knots), torch.tensor(statistics.surprise(knots) + np.log(weight))


def _interpolated(value: Tensor, knots: Tensor, levels: Tensor) -> Tensor:
    above = (knots[1:-1] <= value).long().sum(0, keepdim=True) + 1
    low, high, first, last = (each.index_select(0, at) for each in (knots, levels) for at in (above - 1, above))
    return first + _ramp(value, low, high) * (last - first)


def _ramp(values: Tensor, low: Tensor | float, high: Tensor | float) -> Tensor:
    return ((values - low) / (high - low)).clamp(0, 1)
