"""What a job keeps in the store. It is a stored format: add fields with defaults, and remove none."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field

from oodflow.config import FitConfig, ThresholdTarget
from oodflow.fitting.summary import DatasetSummary, Lesson, StrangeFile
from oodflow.inputs.frames import Box, Size
from oodflow.inputs.window import Window
from oodflow.monitoring.drift import Drift
from oodflow.results import Verdict

FORMAT_VERSION = 3
FIT = "fit"
SUMMARY = "summary"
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
    masks: list[int] | None = None
    """Positions among the job's images. The rest are fine. `masks` is empty if none of those sent was a picture."""
    on_current: bool = False
    """Whether its base was current when it was submitted. Then it is applied on top of any lesson that overtakes it."""

    def config(self) -> ThresholdTarget:
        return ThresholdTarget(**(self.model_extra or {}))


class Uploaded(BaseModel):
    names: list[str] = Field(description="The first five files or folders.")
    files: int = Field(description="An archive or a video counts as one.")


class ScoredWith(BaseModel):
    """What is needed of a batch's detector to review the batch once that version is deleted."""

    calibration_images: int
    roi: Box | None
    fitted_size: Size | None
    window: Window | None
    rate_alone: bool = True
    """Whether a verdict follows from the p-value and alpha, with no threshold or least size of the user's own."""


class Submission(BaseModel):
    """Written last, after every chunk. From then on the job exists."""

    format_version: int = FORMAT_VERSION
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
    """The first 1,000. `JobStore.skipped` gives all."""
    keep_images: bool = False
    """Until the job expires, so that they can be looked at. Without it, not even a thumbnail stays."""
    uploaded: Uploaded | None = None
    scored_with: ScoredWith | None = None
    request_digest: str | None = None
    """Of a request with an idempotency key."""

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
    kind: str | None = None
    thumbnail: str | None = Field(default=None, description="A `data:` URL of a small picture, if images are kept.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        return "ood" if self.ood else "normal"


class Group(BaseModel):
    """Flagged images whose faults look alike."""

    count: int
    filenames: list[str] = Field(description="The most typical first, and at most 200.")
    positions: list[int] = Field(description="Of those files among the batch's results, counted from 0.")
    reason: str = Field(description="Of the most typical.")
    kinds: dict[str, int] = Field(description="How many were flagged as each taught kind of defect.")


class BatchSummary(BaseModel):
    scored: int
    errors: int
    flagged: int
    expected_flagged: float = Field(description="How many would be flagged if every image were normal.")
    kinds: dict[str, int] = Field(default={}, description="How many were flagged as each taught kind of defect.")
    groups: list[Group] = Field(default=[], description="Of flagged images, by likeness: the 20 largest.")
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
    current: bool | None = Field(default=None, description="Whether the version was current when the job ended.")
    note: str | None = Field(default=None, description="Why it has not become current, though that was asked for.")


class Outcome(BaseModel):
    """Written once. Of a cancel and a finish, the first stands."""

    status: Literal["succeeded", "failed", "cancelled"]
    finished: datetime = Field(default_factory=now)
    error: str | None = None
    summary: BatchSummary | FitSummary | None = None
