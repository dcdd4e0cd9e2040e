"""The JSON description of a detector version. It is a stored format: add fields with defaults, and remove none."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from oodflow.plan import Precision
from oodflow.scoring import conformal
from oodflow.scoring.statistics import Histogram, Statistics

FORMAT_VERSION = 1


class Intake(BaseModel):
    """What became of the images that a fit or a calibration was given."""

    given: int = 0
    skipped: int = Field(default=0, description="Files that are not images. They are not among `given`.")
    unreadable: int = 0
    errors: list[str] = Field(default=[], description="The first few unreadable files.")
    sampled: int = 0
    duplicates: int = 0
    repeats: int = Field(default=0, description="Near-copies of the file before.")
    known: int = Field(default=0, description="Left out of a calibration because the models were fitted on them.")
    training: int = 0
    validation: int = 0
    calibration: int = 0


class StrangeFile(BaseModel):
    filename: str
    score: float


class SpaceRecord(BaseModel):
    name: str
    settings: dict[str, Any]
    evaluations: int = Field(description="Of the flow's vector field, for one likelihood.")
    flow_gain: float = Field(description="Nats by which the flow beats its Gaussian on the calibration images.")
    heat_scale: float


class Manifest(BaseModel):
    format_version: int
    created: datetime
    seed: int
    images: Intake
    spaces: list[SpaceRecord]
    signals: dict[str, Statistics]
    weights: dict[str, float]
    score_histogram: Histogram
    strangest: list[StrangeFile]
    probes: dict[str, list[float]]

    @property
    def space_names(self) -> list[str]:
        return [space.name for space in self.spaces]

    @property
    def precision(self) -> Precision:
        """Of the pretrained spaces."""
        return next((space.settings["precision"] for space in self.spaces if "precision" in space.settings), "float32")

    def alpha(self, asked: float | None = None) -> float:
        """The default alpha, or the one asked for if the calibration set can honour it."""
        count = self.images.calibration
        return conformal.default_alpha(count) if asked is None else conformal.check_alpha(asked, count)

    @property
    def false_alarm_interval(self) -> tuple[float, float]:
        return conformal.false_alarm_interval(self.alpha(), self.images.calibration)
