"""The bodies of answers. Public: add fields, and remove none."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from oodflow.config import Precision, PresetName
from oodflow.fitting.summary import DatasetSummary, Lesson, StrangeFile
from oodflow.fitting.tolerance import Tolerance
from oodflow.inputs.frames import Box, Size
from oodflow.inputs.window import Window
from oodflow.monitoring.drift import Drift
from oodflow.results import Result
from oodflow.scoring.statistics import Histogram, Statistics
from oodflow.storage.manifest import SpaceRecord
from oodflow_worker.jobs.records import BatchSummary, FitSummary, JobKind, JobStatus, Notable, Uploaded


class ScoreResponse(BaseModel):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "detector": "demo",
                    "version": 1,
                    "alpha": 0.01,
                    "results": [
                        {
                            "filename": "a.png",
                            "verdict": "ood",
                            "ood": True,
                            "p_value": 0.0004,
                            "score": 41.7,
                            "spaces": {"pixel-ae": {"log_likelihood": -812.4, "percentile": 0.0, "z_score": -5.4}},
                        },
                        {"filename": "b.png", "verdict": "error", "error": "the file is empty"},
                    ],
                }
            ]
        }
    )

    detector: str
    version: int
    alpha: float
    results: list[Result]


class DetectorSummary(BaseModel):
    name: str
    version: int = Field(description="The version described here.")
    current_version: int | None = Field(description="None while the file that names it is damaged.")
    versions: list[int]
    created: datetime
    spaces: list[str]
    precision: Precision
    alpha: float = Field(description="The default false-alarm rate.")
    smallest_alpha: float
    false_alarm_interval: tuple[float, float] = Field(
        description="Holds the true rate at `alpha` with 95% probability."
    )


class DamagedDetector(BaseModel):
    name: str
    error: str


class DetectorList(BaseModel):
    detectors: list[DetectorSummary]
    damaged: list[DamagedDetector] = Field(description="Those whose current version cannot be opened.")


class DetectorDetail(DetectorSummary):
    preset: PresetName | None = Field(description="None if the spaces were named.")
    image_size: Size | None = Field(description="The usual width and height of the images that it was fitted on.")
    roi: Box | None = Field(description="The part of those that it looks at: x, y, width and height.")
    masked: bool
    window: Window | None = Field(description="The levels that it sees as black to white.")
    resolution: int | None = Field(description="The long side at which that part is searched for defects.")
    smallest_flaw: int | None = Field(description="That it can hope to see, in pixels of those images.")
    images: DatasetSummary
    space_details: list[SpaceRecord]
    signals: dict[str, Statistics]
    weights: dict[str, float]
    score_histogram: Histogram = Field(description="Of the calibration images.")
    threshold: float = Field(description="Scores above this are flagged at `alpha`.")
    chosen_threshold: float | None = Field(description="One of the user's own, which decides in place of any alpha.")
    min_size: int | None = Field(description="An image passes if all its boxes are smaller than this.")
    kinds: list[str] = Field(description="Of the defects that it was taught.")
    tolerance: Tolerance | None = Field(description="The changes that it has learned to take as normal.")
    strangest: list[StrangeFile] = Field(description="Of the images that the fit was given.")
    lessons: list[Lesson] = Field(description="What it has been taught, the oldest first.")


class JobProgress(BaseModel):
    done: int
    total: int = Field(description="Images in a batch; the most steps of a fit's stage, or 0 if that is unknown.")
    stage: str | None = None
    fraction: float | None = Field(default=None, description="Of a running fit or lesson as a whole, from 0 to 1.")
    seconds_left: int | None = Field(default=None, description="A rough forecast for a running fit or lesson.")


class Job(BaseModel):
    id: str
    kind: JobKind | None = Field(default=None, description="Missing only from a damaged job, as is `detector`.")
    status: JobStatus
    damaged: bool | None = Field(default=None, description="Its files cannot be read, and `error` says why.")
    detector: str | None = None
    version: int | None = None
    alpha: float | None = None
    uploaded: Uploaded | None = Field(default=None, description="Missing from the jobs of earlier releases.")
    keep_images: bool | None = Field(default=None, description="Of a batch.")
    created: datetime
    finished: datetime | None = None
    expires: datetime | None = None
    progress: JobProgress
    skipped: int = Field(description="Files in archives and folders that are not images.")
    skipped_files: list[str] | None = Field(default=None, description="The first 1,000 of their names.")
    error: str | None = None
    summary: BatchSummary | FitSummary | None = None


class JobList(BaseModel):
    jobs: list[Job] = Field(description="Newest first, without their summaries.")


class DriftReport(Drift):
    """Without `?source=`, the figures are those of the source that moved most, and `count` is the sum."""

    detector: str
    version: int
    windows_since: datetime = Field(description="When the database that holds the windows was made.")
    drifting_sources: list[str]
    sources: dict[str, Drift]


class Flagged(Notable):
    id: str
    reason: str | None = None
    source: str
    time: datetime


class Gallery(BaseModel):
    enabled: bool
    images: list[Flagged]


class Health(BaseModel):
    status: Literal["ok"] = "ok"
