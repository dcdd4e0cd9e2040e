"""The JSON description of a detector version. It is a stored format: add fields with defaults, and remove none."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from oodflow.config import Precision, PresetName
from oodflow.fitting.summary import DatasetSummary, Lesson, StrangeFile
from oodflow.inputs.view import View
from oodflow.scoring import conformal
from oodflow.scoring.statistics import Histogram, Statistics
from oodflow.signals.search import Search

FORMAT_VERSION = 2


class SpaceRecord(BaseModel):
    name: str
    settings: dict[str, Any]
    evaluations: int = Field(description="Of the flow's vector field, for one likelihood.")
    flow_gain: float = Field(description="Nats by which the flow beats its Gaussian on the calibration images.")
    heat_scale: float = Field(description="What the heat map that this space takes part in is divided by.")


class Manifest(BaseModel):
    format_version: int
    created: datetime
    seed: int
    images: DatasetSummary
    preset: PresetName | None
    view: View
    spaces: list[SpaceRecord]
    searches: list[Search]
    signals: dict[str, Statistics]
    weights: dict[str, float]
    score_histogram: Histogram
    strangest: list[StrangeFile]
    probes: dict[str, list[float]]
    chosen_alpha: float | None = None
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
        count = self.images.calibration
        if asked is not None:
            return conformal.check_alpha(asked, count)
        return max(self.chosen_alpha or conformal.USUAL_ALPHA, conformal.smallest_alpha(count))

    @property
    def false_alarm_interval(self) -> tuple[float, float]:
        return self.interval_at(self.alpha())

    def interval_at(self, alpha: float) -> tuple[float, float]:
        """Fine images take away false alarms that the calibration still counts, so then it bounds them only above."""
        images = self.images
        low, high = conformal.false_alarm_interval(alpha, images.calibration, bool(images.folds), images.independent)
        return 0.0 if any(lesson.fine.files for lesson in self.lessons) else low, high
