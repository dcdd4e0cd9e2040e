"""The fusion of formats 1 and 2: the log of the weighted sum of the exponentials of the signals' surprises."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from oodflow.scoring.departures import Departures, telling_share
from oodflow.scoring.families import soft_maximum
from oodflow.scoring.feedback import Feedback
from oodflow.scoring.fusion import Fusion
from oodflow.signals.kinds import TAUGHT
from oodflow.storage.legacy.laws import Law, SurprisesConfig

_TABLE_ERROR = 1e-5
_HALVINGS = 26
_MOST_DEVIATIONS = 1e12
_ORDINARY_SURPRISE = 1.0


class SurpriseFusion(Fusion):
    """Each law is held as a table, so that one interpolation serves for all of them."""

    Config = SurprisesConfig
    config: SurprisesConfig
    learns_defects = False
    knots: Tensor
    levels: Tensor
    defect_directions: Tensor

    def __init__(self, config: SurprisesConfig) -> None:
        super().__init__(config)
        self._log_weights = np.log([config.weights[key] for key in config.laws])
        knots = [_knots(law) for law in config.laws.values()]
        longest = max(map(len, knots))
        padded = [
            np.concatenate([each, each[-1] + abs(each[-1]) * np.arange(1, longest - len(each) + 1)]) for each in knots
        ]
        levels = np.stack([law.surprise(each) for law, each in zip(config.laws.values(), padded, strict=True)])
        self.register_buffer("knots", torch.tensor(np.stack(padded)), persistent=False)
        self.register_buffer("levels", torch.tensor(levels + self._log_weights[:, None]), persistent=False)
        self.register_buffer("defect_directions", torch.zeros(0, 0), persistent=False)
        self.departures: Departures | None = None

    @property
    def keys(self) -> list[str]:
        return list(self.config.laws)

    @property
    def weights(self) -> dict[str, float]:
        return self.config.weights

    @property
    def needs_descriptors(self) -> bool:
        return super().needs_descriptors or self.departures is not None

    def adopt(self, feedback: Feedback, calibration_scores: np.ndarray) -> None:
        if feedback.defects:
            each = _unit(np.hstack([telling_share(part) * part for part in feedback.departures(feedback.defects)]))
            directions = np.vstack([each, _unit(each.mean(0, keepdims=True))])
            self.defect_directions = self.knots.new_tensor(directions)
            self.departures = Departures(feedback).to(self.knots.device)
        super().adopt(feedback, calibration_scores)

    def with_derived(self, values: Mapping[str, Tensor], descriptors: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """How far each image reaches in the direction of any known defect, or of what they have in common."""
        if self.departures is None:
            return values
        return {**values, TAUGHT: (self.departures(descriptors) @ self.defect_directions.T).amax(1)}

    def standardise(self, values: Mapping[str, Tensor], products: Tensor) -> Tensor:
        rows = torch.stack([values[key].double() for key in self.keys])
        above = torch.searchsorted(self.knots, rows).clamp(1, self.knots.shape[1] - 1)
        low = self.knots.gather(1, above - 1)
        share = ((rows - low) / (self.knots.gather(1, above) - low)).clamp(0, 1)
        first = self.levels.gather(1, above - 1)
        return (first + share * (self.levels.gather(1, above) - first)).T

    def combine(self, terms: Tensor) -> Tensor:
        return soft_maximum(terms)

    def ordinary_terms(self) -> Tensor:
        return self.knots.new_tensor(_ORDINARY_SURPRISE + self._log_weights)

    def strengths(self, terms: np.ndarray) -> np.ndarray:
        return terms

    def surprises(self, terms: np.ndarray) -> np.ndarray:
        return np.asarray(terms - self._log_weights)


def _knots(law: Law) -> np.ndarray:
    """Values so close together that straight lines between their surprises serve for the law."""
    reach = np.arcsinh(_MOST_DEVIATIONS)
    knots = np.union1d(law.mean + law.deviation * np.sinh(np.linspace(-reach, reach, 200)), law.quantiles)
    for _ in range(_HALVINGS):
        found = law.surprise(knots)
        gaps = np.diff(knots)
        errors = [
            np.abs(law.surprise(knots[:-1] + share * gaps) - found[:-1] - share * np.diff(found))
            for share in (1 / 3, 2 / 3)
        ]
        coarse = np.maximum(*errors) > _TABLE_ERROR * np.maximum(1, found[:-1] / 10) ** 2
        if not coarse.any():
            break
        knots = np.union1d(knots, (knots[:-1] + gaps / 2)[coarse])
    return knots


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)
