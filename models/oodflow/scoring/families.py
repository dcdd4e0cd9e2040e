"""The fusion of a new detector: three families of signals, each judged against the image's own product."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Self

import numpy as np
import scipy
import torch
from pydantic import BaseModel
from torch import Tensor

from oodflow.scoring.feedback import Examples
from oodflow.scoring.fusion import Fusion
from oodflow.signals import kinds
from oodflow.signals.kinds import Family, SignalKind

_IMAGE_WEIGHT = 0.5
"""Of the whole image's family, beside the patches' 1."""
_KNEE_BESIDE_PATCHES = 3.0
_KNEE = 1.0
_QUALITY_GAIN = 2.0
_PRIOR_IMAGES = 8
"""A product's spread is drawn towards that of all products as if by this many images."""
_HEAT_QUANTILE = 0.95


class Term(BaseModel):
    key: str
    family: Family
    low_is_strange: bool
    least_spread: float
    weight: float
    knee: float = 0.0
    """A term of quality counts only from here on."""


class FamiliesConfig(BaseModel):
    terms: list[Term]
    product_embedding: str | None = None
    """The descriptor by which products are told apart."""
    compression: float = 0.5
    sharpness: float = 2.0

    @classmethod
    def of(cls, signals: Mapping[str, SignalKind], product_embedding: str | None) -> Self:
        """A likelihood of pixels prefers any simple image to a normal one, so it counts only as a sign of quality."""
        families: dict[str, Family] = {
            key: "quality" if kinds.is_pixel_space(kinds.space_of(key)) else kind.family
            for key, kind in signals.items()
        }
        sizes = Counter(families.values())
        shares = {"patches": 1.0, "image": _IMAGE_WEIGHT if sizes["patches"] else 1.0}
        knee = _KNEE_BESIDE_PATCHES if sizes["patches"] else _KNEE if sizes["image"] else 0.0
        terms = []
        for key, family in families.items():
            guards = family == "quality"
            terms.append(
                Term(
                    key=key,
                    family=family,
                    low_is_strange=signals[key].low_is_strange,
                    least_spread=signals[key].least_spread,
                    weight=(_QUALITY_GAIN if knee else 1.0) if guards else shares[family] / sizes[family],
                    knee=knee if guards else 0.0,
                )
            )
        return cls(terms=terms, product_embedding=product_embedding)


class FamilyFusion(Fusion):
    """Each value becomes a robust z-score, which is compressed far out so that no heavy tail can run away.

    The terms of the patches and of the whole image are added, since both speak of the same part. Each term of quality
    stands alone, and takes over once it is past its knee:

        z = asinh(c (value - median) / spread) / asinh(c)
        score = softmax(sum of weight z; weight (z - knee) for each term of quality)
    """

    Config = FamiliesConfig
    config: FamiliesConfig
    centres: Tensor
    """P x D: each product's mean embedding."""
    medians: Tensor
    spreads: Tensor
    """P x S. A spread is negative where a low value is strange."""
    scales: Tensor
    knees: Tensor

    def __init__(self, config: FamiliesConfig) -> None:
        super().__init__(config)
        for name in ("centres", "medians", "spreads"):
            self.register_buffer(name, torch.zeros(0, 0))
        scales = torch.tensor([term.weight for term in config.terms], dtype=torch.float64)
        knees = torch.tensor([term.knee for term in config.terms], dtype=torch.float64)
        self.register_buffer("scales", scales, persistent=False)
        self.register_buffer("knees", knees, persistent=False)
        self._guards = [term.family == "quality" for term in config.terms]

    @property
    def keys(self) -> list[str]:
        return [term.key for term in self.config.terms]

    @property
    def weights(self) -> dict[str, float]:
        return {term.key: term.weight for term in self.config.terms}

    def refit(self, normal: Examples, peaks: np.ndarray) -> None:
        """A product that these images do not show keeps what it had."""
        values, descriptors = self.on_device(normal)
        products = self.products(descriptors, values[self.keys[0]]).cpu().numpy()
        signs = np.array([-1 if term.low_is_strange else 1 for term in self.config.terms])
        strangeness = signs * np.stack([normal.values[key] for key in self.keys], 1)
        count = max(1, len(self.centres))
        if not len(self.medians):
            self.medians = self.scales.new_tensor(signs * np.median(strangeness, 0)).repeat(count, 1)
            self.spreads = self.scales.new_tensor(signs * self._spread(strangeness)).repeat(count, 1)
            self.heat_scales = self.scales.new_ones(count).float()
        members = {int(product): products == product for product in np.unique(products)}
        medians = {product: np.median(strangeness[rows], 0) for product, rows in members.items()}
        pooled = self._spread(strangeness - np.stack([medians[product] for product in products]))
        for product, rows in members.items():
            trust = rows.sum() / (rows.sum() + _PRIOR_IMAGES)
            own = self._spread(strangeness[rows])
            spread = np.maximum(own, trust * own + (1 - trust) * pooled)
            self.medians[product] = self.medians.new_tensor(signs * medians[product])
            self.spreads[product] = self.spreads.new_tensor(signs * spread)
            self.heat_scales[product] = max(float(np.quantile(peaks[rows], _HEAT_QUANTILE)), 1e-6)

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
        columns = (self.scales * (terms - self.knees)).unbind(1)
        rivals = [column for column, guards in zip(columns, self._guards, strict=True) if guards]
        added = [column for column, guards in zip(columns, self._guards, strict=True) if not guards]
        if added:
            rivals.append(torch.stack(added).sum(0))
        return soft_maximum(self.config.sharpness * torch.stack(rivals, 1)) / self.config.sharpness

    def ordinary_terms(self) -> Tensor:
        return torch.zeros_like(self.knees) + 0.5

    def strengths(self, terms: np.ndarray) -> np.ndarray:
        shares = Counter[str]()
        for term in self.config.terms:
            shares[term.family] += term.weight  # type: ignore[assignment]
        return np.array(
            [
                term.weight * (z - term.knee) if term.family == "quality" else shares[term.family] * z
                for term, z in zip(self.config.terms, terms, strict=True)
            ]
        )

    def surprises(self, terms: np.ndarray) -> np.ndarray:
        return np.asarray(-scipy.special.log_ndtr(-terms))

    def _spread(self, strangeness: np.ndarray) -> np.ndarray:
        """From the median to the 84th percentile, which is one deviation of a Gaussian, steadied by the lower side."""
        low, median, high = np.quantile(strangeness, [0.16, 0.5, 0.84], axis=0)
        least = np.array([term.least_spread for term in self.config.terms])
        return np.maximum(np.maximum(high - median, (high - low) / 2), np.maximum(least, 1e-6 * np.abs(median)))


def soft_maximum(columns: Tensor) -> Tensor:
    """The log of the sum of exponentials along each row, in operators that ONNX Runtime has for float64."""
    largest = columns.amax(1)
    return largest + (columns - largest[:, None]).exp().sum(1).log()
