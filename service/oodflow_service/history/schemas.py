"""The bodies of the history's answers. Public: add fields, and remove none."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from oodflow.monitoring.drift import Drift
from oodflow.results import Result
from oodflow_service.monitoring.overview import SourceState

_NEXT = "Send it as `cursor` for the next page. It is null on the last."


class HistoryRow(Result):
    """A result without its heat map, and where it came from."""

    id: int
    scored_at: datetime
    detector: str
    version: int
    alpha: float
    source: str | None
    request_id: str
    picture: bool | None = Field(None, description="True if the gallery has its picture.")
    answer: Literal["fine", "defect"] | None = Field(None, description="What a reviewer said of it.")
    answer_kind: str | None = Field(None, description="The kind of defect that the reviewer named.")


class Gap(BaseModel):
    """A time in which results were answered, but could not be written."""

    start: datetime
    end: datetime
    results: int


class ResultPage(BaseModel):
    results: list[HistoryRow] = Field(description="The newest first.")
    next: str | None = Field(description=_NEXT)
    gaps: list[Gap] = Field(description="Between `since` and `until`, the newest 100. They are of all sources.")
    oldest: datetime | None = Field(description="The time of the oldest result that the history holds.")


class Answer(BaseModel):
    answer: Literal["fine", "defect"]
    kind: str | None = Field(None, max_length=100, pattern=r"^[^\x00-\x1f\x7f]*$", description="Of a defect.")


class SourceEvent(BaseModel):
    id: str
    detector: str
    version: int
    source: str
    kind: Literal["flagged", "black", "frozen", "unreadable", "silent", "drift"]
    open: bool
    start: datetime
    end: datetime = Field(description="While it is open: when its cause was last noted.")
    frames: int | None = None
    counts: dict[str, int] | None = Field(None, description="Its frames, by their kind.")
    latest: str | None = Field(None, description="The kind of its last frame.")
    worst: Result | None = Field(None, description="The frame with the highest score.")
    drift: Drift | None = Field(None, description="The last test that found the drift.")
    pictures: list[int] | None = Field(None, description="The ids of its results that the gallery has.")


class EventPage(BaseModel):
    events: list[SourceEvent] = Field(description="By their start, the newest first.")
    next: str | None = Field(description=_NEXT)


class Change(BaseModel):
    time: datetime
    change: Literal["made", "taught", "promoted", "deleted", "started"]
    detector: str | None = Field(description="Null for the start of a front end.")
    version: int | None


class ChangePage(BaseModel):
    changes: list[Change] = Field(description="The newest first.")
    next: str | None = Field(description=_NEXT)


class Counts(BaseModel):
    bin: int = Field(description="From 0, at `start`. Bins without images are left out.")
    images: int
    flagged: int
    errors: int


class Source(BaseModel):
    id: int
    detector: str
    version: int = Field(description="Of its last image.")
    name: str
    state: SourceState
    last_seen: datetime
    drift: Drift | None
    counts: list[Counts]
    events: list[SourceEvent] = Field(description="The open ones, and the last three others.")
    pictures: list[int] = Field(description="The ids of its results that the gallery has, the newest first.")


class Overview(BaseModel):
    now: datetime
    start: datetime
    bins: int
    bin_minutes: int
    sources: list[Source] = Field(description="Of all detectors, with trouble first.")
    changes: list[Change]
    gaps: list[Gap]
    gallery: bool = Field(description="Whether pictures are kept.")
    delay_seconds: float = Field(description="How far the history is behind this front end's answers.")
