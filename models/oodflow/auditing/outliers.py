"""How strange each picture of a set is, by models of the others."""

import numpy as np
import torch
from torch import Tensor

from oodflow.encoders.features import Features
from oodflow.encoders.names import DINOV2, PIXEL_AE
from oodflow.encoders.pretrained import unit
from oodflow.flows.whitening import Whitening, standard_normal_log_density
from oodflow.signals import kinds
from oodflow.signals.kinds import Values, key_of
from oodflow.spaces.ensemble import as_values
from oodflow.verdicts import reasons
from oodflow.verdicts.reference import Reference

LEAST_PICTURES = 10
_FOLDS, _NEAREST, _CENTRING = 10, 5, 0.75
_DOUBTED = (0.05, 0.05, 0.05)
"""Strangers come in groups, which vouch for each other. So after each round, the strangest share teaches no more."""
_LEAST_DEVIATION = 0.05
_NEIGHBOURS, _PROFILE = key_of(DINOV2, kinds.NEIGHBOURS), key_of(PIXEL_AE, kinds.PROFILE)
_LIKELIHOOD = key_of(DINOV2, kinds.LIKELIHOOD)


def strangest(features: Features, count: int) -> list[tuple[int, float, str]]:
    """Rows with their scores and reasons, the strangest first."""
    measured = as_values({key_of(PIXEL_AE, name): column for name, column in features.values.items()})
    trusted = np.ones(len(features), bool)
    for doubted in _DOUBTED:
        values = _held_out(features, torch.from_numpy(trusted)) | measured
        usual = {key: column[trusted] for key, column in values.items()}
        reference = Reference.of(None, usual, kinds.weights(values, len(features)))
        scores = reference.fused(surprises := reference.surprises(values))
        trusted = scores <= np.quantile(scores, 1 - doubted, method="higher")
    everyone, found = Reference(reference.statistics, reference.weights, values), []
    for row in np.argsort(-scores)[:count]:
        own, surprised = ({key: float(column[row]) for key, column in each.items()} for each in (values, surprises))
        text = reasons.explain(everyone, own, surprised, reasons.changed_throughout(everyone, own))[0].text
        found.append((int(row), float(scores[row]), text.replace("normal images", "the set").replace("known", "other")))
    return found


def _held_out(features: Features, trusted: Tensor) -> Values:
    folds = torch.arange(len(features)) % _FOLDS
    found = {key: torch.empty(len(features)).double() for key in (_NEIGHBOURS, _LIKELIHOOD, _PROFILE)}
    for fold in range(_FOLDS):
        own, teachers = folds == fold, (folds != fold) & trusted
        whole, energies = features.whole, features.extras["energies"]
        found[_NEIGHBOURS][own] = _distances(whole[teachers], whole[own]).double()
        found[_LIKELIHOOD][own] = _log_density(whole[teachers], whole[own], 0)
        found[_PROFILE][own] = _log_density(energies[teachers], energies[own], _LEAST_DEVIATION)
    return as_values(found)


def _distances(known: Tensor, new: Tensor) -> Tensor:
    centre = _CENTRING * known.mean(0)
    places, nearest = unit(known - centre), min(_NEAREST, len(known))
    return torch.cat([1 - (part @ places.T).topk(nearest).values.mean(1) for part in unit(new - centre).split(256)])


def _log_density(known: Tensor, new: Tensor, least_deviation: float) -> Tensor:
    """Under a Gaussian, but for its constant, which differs from fold to fold."""
    whitening, held_out = Whitening(known.shape[1]), torch.arange(len(known)) % 5 == 0
    whitening.fit(known[~held_out], known[held_out], least_deviation)
    return standard_normal_log_density(whitening(new))
