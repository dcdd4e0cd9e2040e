"""The fusion of a new detector: three families of signals, each judged against the image's own product."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from oodflow.scoring.feedback import Examples
from oodflow.scoring.fusion import Fusion
from oodflow.signals import kinds
from oodflow.signals.kinds import Family, SignalKind

_IMAGE_WEIGHT = 0.35
"""Of the whole image's family, beside the patches' 1."""
_WEIGHTS_OF_PIXELS_ALONE = {"profile": 1.0, "likelihood": 0.5}
"""Without a pretrained space, these two speak for the whole image."""
_KNEES_BESIDE_PATCHES = {"count": 2.0, "profile": 2.5, "palette": 3.5, "likelihood": 4.0}
_USUAL_KNEE_BESIDE_PATCHES = 3.0
_KNEES = {"palette": 3.0, "likelihood": 3.0}
_USUAL_KNEE = 1.0
_GAIN_BESIDE_PATCHES = 1.5
_GAIN = 2.0
_PRIOR_IMAGES = 8
"""A product's spread is drawn towards that of all products as if by this many images."""
_LEAST_TO_RENEW = 4
_HEAT_QUANTILE = 0.95


class Term(BaseModel):
    key: str
    family: Family
    low_is_strange: bool
    least_spread: float
    weight: float
    """In the sum. Beside another family, a signal of quality has none."""
    knee: float | None
    """Past this it also counts by itself."""


class FamiliesConfig(BaseModel):
    terms: list[Term]
    product_embedding: str | None = None
    """The descriptor by which products are told apart."""
    compression: float = 0.5
    gain: float = _GAIN
    sharpness: float = 2.0
    knee_quantile: float = 0.97
    """No knee lies below this share of normal images, or a heavy tail would take all the false alarms."""
    ordinary: float = 0.5
    """No lesson forgives a term below this."""

    @classmethod
    def of(cls, signals: Mapping[str, SignalKind], product_embedding: str | None) -> Self:
        """A likelihood of pixels prefers any simple image to a normal one, so it ranks with the signs of quality."""
        families: dict[str, Family] = {
            key: "quality" if kinds.is_pixel_space(kinds.space_of(key)) else kind.family
            for key, kind in signals.items()
        }
        sizes = Counter(families.values())
        shares = {"patches": 1.0, "image": _IMAGE_WEIGHT if sizes["patches"] else 1.0, "quality": 0.0}
        knees = _KNEES_BESIDE_PATCHES if sizes["patches"] else _KNEES
        usual_knee = _USUAL_KNEE_BESIDE_PATCHES if sizes["patches"] else _USUAL_KNEE
        pixels_alone = set(sizes) == {"quality"} and kinds.PROFILE in signals.values()
        own_weights = _WEIGHTS_OF_PIXELS_ALONE if pixels_alone else {}
        terms = []
        for key, family in families.items():
            kind = signals[key]
            stands_alone = family == "quality" or kind is kinds.COUNT
            terms.append(
                Term(
                    key=key,
                    family=family,
                    low_is_strange=kind.low_is_strange,
                    least_spread=kind.least_spread,
                    weight=own_weights.get(kind.name, shares[family] / sizes[family]),
                    knee=knees.get(kind.name, usual_knee) if stands_alone else None,
                )
            )
        gain = _GAIN_BESIDE_PATCHES if sizes["patches"] else _GAIN
        return cls(terms=terms, product_embedding=product_embedding, gain=gain)


class FamilyFusion(Fusion):
    """Each value becomes a robust z-score, which is compressed far out so that no heavy tail can run away.

    The terms of the patches and of the whole image are added, since both speak of the same part. A signal that watches
    for one kind of fault stands alone, and takes over once it is past its knee:

        z = asinh(c (value - median) / spread) / asinh(c)
        score = soft maximum of the sum of weight z, and of gain (z - knee) for each term that has a knee
    """

    Config = FamiliesConfig
    config: FamiliesConfig
    centres: Tensor
    """P x D: each product's mean embedding."""
    medians: Tensor
    spreads: Tensor
    """P x S. A spread is negative where a low value is strange."""
    knees: Tensor
    sum_weights: Tensor
    alone: Tensor
    """The columns of the terms that have a knee."""

    def __init__(self, config: FamiliesConfig) -> None:
        super().__init__(config)
        for name in ("centres", "medians", "spreads", "knees"):
            self.register_buffer(name, torch.zeros(0, dtype=torch.float64))
        alone = [column for column, term in enumerate(config.terms) if term.knee is not None]
        weights = [term.weight for term in config.terms]
        self.register_buffer("sum_weights", torch.tensor(weights, dtype=torch.float64), persistent=False)
        self.register_buffer("alone", torch.tensor(alone, dtype=torch.int64), persistent=False)
        self._has_sum = any(weights)
        self._host_knees: np.ndarray | None = None

    @property
    def keys(self) -> list[str]:
        return [term.key for term in self.config.terms]

    @property
    def weights(self) -> dict[str, float]:
        return {term.key: term.weight for term in self.config.terms}

    def refit(self, normal: Examples, peaks: np.ndarray) -> None:
        """A product that these images hardly show keeps what it had."""
        values, descriptors = self.on_device(normal)
        products = self.products(descriptors, values[self.keys[0]]).cpu().numpy()
        signs = np.array([-1 if term.low_is_strange else 1 for term in self.config.terms])
        strangeness = signs * np.stack([normal.values[key] for key in self.keys], 1)
        as_buffer = self.sum_weights.new_tensor
        is_first = not len(self.medians)
        if is_first:
            count = max(1, len(self.centres))
            self.medians = as_buffer(signs * np.median(strangeness, 0)).repeat(count, 1)
            self.spreads = as_buffer(signs * self._spread(strangeness)).repeat(count, 1)
            self.heat_scales = as_buffer([1] * count).float()
        members = {int(product): products == product for product in np.unique(products)}
        medians = {product: np.median(strangeness[rows], 0) for product, rows in members.items()}
        pooled = self._spread(strangeness - np.stack([medians[product] for product in products]))
        for product, rows in members.items():
            if rows.sum() < _LEAST_TO_RENEW and not is_first:
                continue
            trust = rows.sum() / (rows.sum() + _PRIOR_IMAGES)
            own = self._spread(strangeness[rows])
            self.medians[product] = as_buffer(signs * medians[product])
            self.spreads[product] = as_buffer(signs * np.maximum(own, trust * own + (1 - trust) * pooled))
            self.heat_scales[product] = max(float(np.quantile(peaks[rows], _HEAT_QUANTILE)), 1e-6)
        least = as_buffer([term.knee or 0 for term in self.config.terms])
        self.knees = self.terms_of(normal).quantile(self.config.knee_quantile, 0).maximum(least)
        self._host_knees = None

    def products(self, descriptors: Mapping[str, Tensor], like: Tensor) -> Tensor:
        if len(self.centres) < 2 or self.config.product_embedding is None:
            return super().products(descriptors, like)
        embeddings = descriptors[self.config.product_embedding]
        return (embeddings[:, None] - self.centres).square().sum(2).argmin(1)

    def standardise(self, values: Mapping[str, Tensor], products: Tensor) -> Tensor:
        columns = torch.stack([values[key].double() for key in self.keys], 1)
        scaled = self.config.compression * (columns - self.medians[products]) / self.spreads[products]
        # This is asinh, which ONNX Runtime lacks in float64.
        compressed = scaled.sign() * (scaled.abs() + (scaled * scaled + 1).sqrt()).log()
        return compressed / math.asinh(self.config.compression)

    def combine(self, terms: Tensor) -> Tensor:
        rivals = [(terms * self.sum_weights).sum(1, keepdim=True)] if self._has_sum else []
        if len(self.alone):
            rivals.append(self.config.gain * (terms - self.knees).index_select(1, self.alone))
        return soft_maximum(self.config.sharpness * torch.cat(rivals, 1)) / self.config.sharpness

    def ordinary_terms(self) -> Tensor:
        return torch.full_like(self.sum_weights, self.config.ordinary)

    def strengths(self, terms: np.ndarray) -> np.ndarray:
        if self._host_knees is None:
            self._host_knees = self.knees.cpu().numpy()
        strengths = []
        for term, z, knee in zip(self.config.terms, terms, self._host_knees, strict=True):
            family_weight = sum(each.weight for each in self.config.terms if each.family == term.family)
            alone = -math.inf if term.knee is None else self.config.gain * (z - knee)
            strengths.append(max(family_weight * z, alone) if term.weight else alone)
        return np.array(strengths)

    def surprises(self, terms: np.ndarray) -> np.ndarray:
        return -torch.special.log_ndtr(-torch.tensor(terms)).numpy()

    def _spread(self, strangeness: np.ndarray) -> np.ndarray:
        """From the median to the 84th percentile, which is one deviation of a Gaussian, steadied by the lower side."""
        low, median, high = np.quantile(strangeness, [0.16, 0.5, 0.84], axis=0)
        least = np.array([term.least_spread for term in self.config.terms])
        return np.maximum(np.maximum(high - median, (high - low) / 2), np.maximum(least, 1e-6 * np.abs(median)))


def soft_maximum(columns: Tensor) -> Tensor:
    """The log of the sum of exponentials along each row, in operators that ONNX Runtime has for float64."""
    largest = columns.amax(1)
    return largest + (columns - largest[:, None]).exp().sum(1).log()
