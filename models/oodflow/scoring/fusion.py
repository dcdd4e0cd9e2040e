"""From the signals' values to one score and its p-value."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from oodflow.runtimes.training import Tensors
from oodflow.scoring.conformal import TIE
from oodflow.scoring.defects import DefectScorer, Recognition
from oodflow.scoring.feedback import Examples, Feedback
from oodflow.scoring.forgiveness import Forgiveness


class Fused(NamedTuple):
    """For N images and S signals."""

    score: Tensor
    p_value: Tensor
    terms: Tensor
    """N x S: each signal on the fusion's common scale."""
    product: Tensor
    """N: which of the detector's products each image shows."""
    values: Mapping[str, Tensor]
    recognition: Recognition | None
    """What known defects have added to the score."""


class Fusion(nn.Module, ABC):
    """Standardises values, applies what was taught, adds them up, and ranks the sum among the calibration scores."""

    Config: ClassVar[type[BaseModel]]
    learns_defects = True
    calibration_scores: Tensor
    heat_scales: Tensor
    """For each product, what the anomaly map is divided by, so that few normal images pass 1 anywhere."""

    def __init__(self, config: BaseModel) -> None:
        super().__init__()
        self.config = config
        self.defects = DefectScorer()
        self.forgiveness: Forgiveness | None = None
        self.register_buffer("calibration_scores", torch.zeros(0, dtype=torch.float64), persistent=False)
        self.register_buffer("heat_scales", torch.zeros(0))

    @property
    @abstractmethod
    def keys(self) -> list[str]:
        """Of the signals, in the order of the terms."""

    @property
    @abstractmethod
    def weights(self) -> dict[str, float]: ...

    @property
    def needs_descriptors(self) -> bool:
        return self.forgiveness is not None or self.defects.is_trained

    @abstractmethod
    def standardise(self, values: Mapping[str, Tensor], products: Tensor) -> Tensor:
        """N x S float64 terms."""

    @abstractmethod
    def combine(self, terms: Tensor) -> Tensor:
        """N scores. They never fall when a term rises."""

    @abstractmethod
    def ordinary_terms(self) -> Tensor:
        """S: no lesson forgives a term below this."""

    @abstractmethod
    def strengths(self, terms: np.ndarray) -> np.ndarray:
        """About the score that each of one image's S terms would give it alone."""

    @abstractmethod
    def surprises(self, terms: np.ndarray) -> np.ndarray:
        """For each of one image's S terms, about -log of the share of normal images that lie further out."""

    def refit(self, normal: Examples, peaks: np.ndarray) -> None:
        """Take the usual values, and the usual peak of the anomaly map, from these normal images."""

    def products(self, descriptors: Mapping[str, Tensor], like: Tensor) -> Tensor:
        return torch.zeros_like(like, dtype=torch.int64)

    def with_derived(self, values: Mapping[str, Tensor], descriptors: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        return values

    def adopt(self, feedback: Feedback, calibration_scores: np.ndarray) -> None:
        """Take up the stored examples and scores that are not among its weights."""
        self.calibration_scores = torch.tensor(calibration_scores, device=self.heat_scales.device)
        self.defects.image_keys = feedback.image_keys
        self.forgiveness = None
        if feedback.fine:
            forgiveness = Forgiveness(feedback, self.terms_of(feedback.fine), self.ordinary_terms())
            self.forgiveness = forgiveness.to(self.heat_scales.device)

    def terms_of(self, examples: Examples) -> Tensor:
        """Before any lesson."""
        values, descriptors = self.on_device(examples)
        values = dict(self.with_derived(values, descriptors))
        return self.standardise(values, self.products(descriptors, values[self.keys[0]]))

    def untaught_scores(self, examples: Examples) -> np.ndarray:
        return self.combine(self.terms_of(examples)).cpu().numpy()

    def forgiven_scores(self, examples: Examples) -> np.ndarray:
        """With what fine images forgive, but before known defects add anything."""
        terms = self.terms_of(examples)
        if self.forgiveness is not None:
            terms = self.forgiveness(terms, self.on_device(examples)[1])
        return self.combine(terms).cpu().numpy()

    def on_device(self, examples: Examples) -> tuple[Tensors, Tensors]:
        """Their values and their descriptors."""
        device = self.heat_scales.device
        values = {key: torch.tensor(each, device=device) for key, each in examples.values.items()}
        descriptors = {key: torch.tensor(each, device=device) for key, each in examples.descriptors.items()}
        return values, descriptors

    def forward(self, values: Mapping[str, Tensor], descriptors: Mapping[str, Tensor]) -> Fused:
        values = self.with_derived(values, descriptors)
        products = self.products(descriptors, values[self.keys[0]])
        terms = self.standardise(values, products)
        if self.forgiveness is not None:
            terms = self.forgiveness(terms, descriptors)
        score = self.combine(terms)
        recognition = self.defects(descriptors) if self.defects.is_trained else None
        if recognition is not None:
            score = score + recognition.boost
        count = len(self.calibration_scores)
        at_least_as_high = count - torch.searchsorted(self.calibration_scores, score - TIE)
        return Fused(score, (1 + at_least_as_high.double()) / (1 + count), terms, products, values, recognition)
