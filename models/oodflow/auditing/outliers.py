"""How strange each picture of a set is, by models of the others.

Strangers often come in groups, which vouch for each other. So the strangest pictures are kept from teaching, and one
signal looks for a small group that lies apart.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from oodflow.encoders.base import unit
from oodflow.flows.whitening import Whitening
from oodflow.signals import kinds

LEAST_PICTURES = 10
_FOLDS, _ROUNDS, _TRUSTED_SHARE = 10, 3, 0.95
_MOST_TEACHERS = 10_000
_NEAREST, _CENTRING = 5, 0.75
_GROUP_SHARE, _LEAST_GROUP, _GROUP_RIDGE, _GROUP_WEIGHT = 0.025, 10, 3, 1.5
_LEAST_DEVIATION, _LEAST_REACH = 0.05, 1e-3
_TELLING_REACHES = 2
_APART = "one of a few images that are unlike all the rest"
_LOOKS = "an unusual mix of coarse and fine structure"

_Judge = Callable[[Tensor, Tensor], Tensor]
"""From known and new rows to how strange each new one is."""


def strangest(table: dict[str, Tensor], count: int) -> list[tuple[int, float, str]]:
    """Rows with their scores and reasons, the strangest first."""
    signals = {
        "far from any other image": _held_out(_distances, table["embedding"]),
        "an unusual subject": _held_out(_improbability, table["embedding"]),
        _APART: _held_out(_isolation, table["embedding"], rounds=1),
        _LOOKS: _held_out(partial(_improbability, least_deviation=_LEAST_DEVIATION), table["energies"]),
    }
    reaches = np.stack(
        [_in_reaches(each) * (_GROUP_WEIGHT if why == _APART else 1) for why, each in signals.items()]
    ).clip(min=0)
    scores = np.linalg.norm(reaches, axis=0)
    measured = {name: each.numpy() for name, each in table.items() if each.ndim == 1}
    found = []
    for row in np.argsort(-scores, kind="stable")[:count]:
        reason = list(signals)[reaches[:, row].argmax()]
        found.append((int(row), float(scores[row]), _in_measurements(measured, row) if reason == _LOOKS else reason))
    return found


def _held_out(judge: _Judge, rows: Tensor, rounds: int = _ROUNDS) -> np.ndarray:
    folds, found = torch.arange(len(rows)) % _FOLDS, torch.zeros(len(rows))
    for _ in range(rounds):
        trusted = found <= found.quantile(_TRUSTED_SHARE, interpolation="higher")
        for fold in range(_FOLDS):
            known = rows[(folds != fold) & trusted]
            found[folds == fold] = judge(known[:: math.ceil(len(known) / _MOST_TEACHERS)], rows[folds == fold])
    return found.numpy()


def _in_reaches(column: np.ndarray) -> np.ndarray:
    """0 at the median, and 1 at the 90th percentile."""
    median, high = np.quantile(column, [0.5, 0.9])
    return np.asarray((column - median) / max(high - median, _LEAST_REACH))


def _distances(known: Tensor, new: Tensor) -> Tensor:
    centre = _CENTRING * known.mean(0)
    places, nearest = unit(known - centre), min(_NEAREST, len(known))
    return torch.cat([1 - (part @ places.T).topk(nearest).values.mean(1) for part in unit(new - centre).split(256)])


def _improbability(known: Tensor, new: Tensor, least_deviation: float = 0) -> Tensor:
    """The logarithm of the squared Mahalanobis distance."""
    whitening, held_out = Whitening(known.shape[1]), torch.arange(len(known)) % 5 == 0
    whitening.fit(known[~held_out], known[held_out], least_deviation)
    return whitening(new).square().sum(1).log1p()


def _isolation(known: Tensor, new: Tensor) -> Tensor:
    """Along the direction of a picture and its nearest few: how far it lies beyond all but a small share of the set."""
    known, new = known - known.mean(0), new - known.mean(0)
    variances, axes = torch.linalg.eigh(known.T @ known / len(known))
    whiten = axes / (variances.clamp(min=0) + _GROUP_RIDGE * variances.mean() + 1e-12).sqrt()
    places, group = known @ whiten, min(max(_LEAST_GROUP, int(_GROUP_SHARE * len(known))), len(known) // 4)
    found = []
    for part in new.split(256):
        nearest, own = (part @ unit(known).T).topk(_NEAREST - 1).indices, part @ whiten
        directions = unit(places[nearest].sum(1) + own)
        others = directions @ places.T
        median = others.median(1).values
        beyond = ((directions * own).sum(1) - median) / (others.topk(group).values[:, -1] - median + 1e-6)
        found.append(beyond.clamp(min=0.1).log())
    return torch.cat(found)


def _in_measurements(measured: dict[str, np.ndarray], row: int) -> str:
    """By the measurement that is furthest out, if any is far out."""
    sides = [(name, sign) for name in measured for sign in (1, -1)]
    reach, name, sign = max(
        (_in_reaches(sign * measured[name])[row] * (np.ptp(measured[name]) > _LEAST_DEVIATION), name, sign)
        for name, sign in sides
    )
    if reach < _TELLING_REACHES:
        return _LOOKS
    share = np.mean(sign * measured[name] < sign * measured[name][row])
    return f"{kinds.comparative(name, sign > 0)} than {math.floor(1000 * share) / 10:g}% of the set"
