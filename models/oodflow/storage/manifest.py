"""The JSON description of a detector version. It is a stored format: add fields with defaults, and remove none."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from oodflow.config import Precision, PresetName
from oodflow.fitting.summary import DatasetSummary, Lesson, StrangeFile
from oodflow.fitting.tolerance import Tolerance
from oodflow.inputs.view import View
from oodflow.scoring import conformal
from oodflow.scoring.statistics import Histogram, Statistics

FORMAT_VERSION = 3


class Part(BaseModel):
    """A module of the scoring network. Its class checks its settings, so a front end need not know them."""

    type: str
    settings: dict[str, Any]


class SpaceRecord(Part):
    name: str
    evaluations: int = Field(description="Of the flow's vector field, for one likelihood.")
    flow_gain: float = Field(description="Nats by which the flow beats its Gaussian on held-out images.")


class Manifest(BaseModel):
    format_version: int
    created: datetime
    seed: int
    images: DatasetSummary
    preset: PresetName | None
    view: View
    tolerance: Tolerance | None = None
    spaces: list[SpaceRecord]
    scorers: list[Part]
    """The modules of the signals."""
    fusion: Part
    signals: dict[str, Statistics]
    weights: dict[str, float]
    score_histogram: Histogram
    strangest: list[StrangeFile]
    probes: dict[str, list[float]]
    chosen_alpha: float | None = None
    threshold: float | None = None
    """A score of the user's own choice. It decides in place of any alpha."""
    min_size: int | None = None
    kinds: list[str] = []
    """Of the defects that it was taught."""
    lessons: list[Lesson] = []

    @property
    def space_names(self) -> list[str]:
        return [space.name for space in self.spaces]

    @property
    def precision(self) -> Precision:
        """Of the pretrained spaces."""
        chosen = (space.settings.get("precision", "float32") for space in self.spaces)
        return next((each for each in chosen if each != "float32"), "float32")

    def alpha(self, asked: float | None = None) -> float:
        """The default alpha, or the one asked for if the calibration set can honour it."""
        if asked is not None:
            return conformal.check_alpha(asked, self.images.calibration)
        return conformal.default_alpha(self.chosen_alpha, self.images.calibration)

    @property
    def false_alarm_interval(self) -> tuple[float, float]:
        return self.interval_at(self.alpha())

    def interval_at(self, alpha: float) -> tuple[float, float]:
        """With a threshold of the user's own, nothing is promised.

        Fine images and a least size take away false alarms that the calibration still counts, so it then bounds them
        only from above.
        """
        if self.threshold is not None:
            return 0.0, 1.0
        images = self.images
        low, high = conformal.false_alarm_interval(
            alpha, images.calibration, bool(images.folds), images.independent, len(images.capped)
        )
        lowered = self.min_size or any(lesson.fine.files for lesson in self.lessons)
        return 0.0 if lowered else low, high
