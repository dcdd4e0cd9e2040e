"""What a job keeps in the store. It is a stored format: add fields with defaults, and remove none."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from oodflow.config import FitConfig, ThresholdTarget
from oodflow.fitting.summary import DatasetSummary, Lesson, StrangeFile
from oodflow.monitoring.drift import Drift

FORMAT_VERSION = 2
"""Only a job with a video or a stack is of format 2, so that an older worker can still run any other."""
FIT, SUMMARY = "fit", "summary"
JobKind = Literal["score", "fit", "teach"]
JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]


def now() -> datetime:
    return datetime.now(UTC)


class FitOptions(BaseModel):
    """Its other fields are the options of `FitConfig`."""

    model_config = ConfigDict(extra="allow")

    promote: bool = True

    def config(self, mask: bytes | None = None) -> FitConfig:
        return FitConfig(mask=mask, **(self.model_extra or {}))


class TeachOptions(BaseModel):
    """Its other fields are the options of `ThresholdTarget`."""

    model_config = ConfigDict(extra="allow")

    name: str
    """Of the new version."""
    promote: bool = True
    defects: list[int] = []
    """Their positions among the job's images. The rest are fine."""

    def config(self) -> ThresholdTarget:
        return ThresholdTarget(**(self.model_extra or {}))


class Submission(BaseModel):
    """Written last, after every chunk. From then on the job exists."""

    format_version: int = 1
    id: str
    created: datetime = Field(default_factory=now)
    request_id: str
    detector: str
    version: int | None = None
    alpha: float | None = None
    spaces: list[str] = []
    fit: FitOptions | None = None
    teach: TeachOptions | None = None
    chunks: list[int] = []
    """The number of images in each."""
    skipped: int = 0
    skipped_files: list[str] = []
    keep_images: bool = False
    """Until the job expires, so that they can be looked at."""

    @property
    def kind(self) -> JobKind:
        return "fit" if self.fit else "teach" if self.teach else "score"

    @property
    def makes_version(self) -> bool:
        """Such a job is one step."""
        return self.kind != "score"

    @property
    def new_name(self) -> str:
        return self.teach.name if self.teach else self.detector

    @property
    def promotes(self) -> bool:
        return (self.teach or self.fit or FitOptions()).promote

    @property
    def pinned(self) -> str:
        return f"{self.detector}@{self.version}"


class Notable(StrangeFile):
    p_value: float
    ood: bool
    thumbnail: str | None = Field(default=None, description="A `data:` URL of a small picture.")


class BatchSummary(BaseModel):
    scored: int
    errors: int
    flagged: int
    expected_flagged: float = Field(description="How many would be flagged if every image were normal.")
    strangest: list[Notable]
    drift: Drift


class FitSummary(BaseModel):
    version: int
    alpha: float
    false_alarm_interval: tuple[float, float]
    smallest_flaw: int | None = Field(default=None, description="That it can hope to see, in pixels of the images.")
    images: DatasetSummary
    strangest: list[StrangeFile]
    lesson: Lesson | None = Field(default=None, description="What a `teach` job changed.")


class Outcome(BaseModel):
    """Written once. Of a cancel and a finish, the first stands."""

    status: Literal["succeeded", "failed", "cancelled"]
    finished: datetime = Field(default_factory=now)
    error: str | None = None
    summary: BatchSummary | FitSummary | None = None
