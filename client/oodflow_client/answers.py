"""The server's answers as typed objects. Their fields are those that the HTTP API describes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from types import UnionType
from typing import Any, Self, TypeVar, get_args, get_origin, get_type_hints

Json = dict[str, Any]
_Row = TypeVar("_Row")
_fields_of: Callable[[type], Json] = cache(get_type_hints)


class _Answer:
    @classmethod
    def of(cls, sent: Json) -> Self:
        """Make an answer from its JSON. A field that was not sent is None."""
        fields = {name: _convert(annotation, sent.get(name)) for name, annotation in _fields_of(cls).items()}
        answer = cls(**fields)
        vars(answer)["_sent"] = sent
        return answer

    def to_dict(self) -> Json:
        """The answer as the server sent it, with any fields that this client does not know."""
        return dict(vars(self)["_sent"])


def _convert(annotation: Any, value: Any) -> Any:
    """Turn a JSON value into the type of its field."""
    if isinstance(annotation, UnionType):
        annotation = get_args(annotation)[0]
    if value is None or annotation is Any:
        return value
    container = get_origin(annotation)
    if container is dict:
        return {key: _convert(get_args(annotation)[1], each) for key, each in value.items()}
    if container:
        return container(_convert(get_args(annotation)[0], each) for each in value)
    if annotation is datetime:
        return datetime.fromisoformat(value)
    return annotation.of(value) if issubclass(annotation, _Answer) else value


@dataclass
class SpaceResult(_Answer):
    log_likelihood: float
    percentile: float
    z_score: float


@dataclass
class Region(_Answer):
    box: tuple[int, int, int, int]
    score: float


@dataclass
class Reason(_Answer):
    signal: str
    surprise: float
    measurement: str
    direction: str
    text: str


@dataclass
class Heatmap(_Answer):
    signal: str
    values: list[list[float]]


@dataclass
class Result(_Answer):
    """The outcome for one image. An unreadable one has only `filename`, `verdict` and `error`, and perhaps `time`."""

    filename: str
    time: float | None
    ood: bool | None
    p_value: float | None
    score: float | None
    margin: float | None
    spaces: dict[str, SpaceResult] | None
    regions: list[Region] | None
    reason: str | None
    kind: str | None
    reasons: list[Reason] | None
    heatmap: Heatmap | None
    local_rank: int | None
    error: str | None
    verdict: str


class Results(list[Result]):
    """A result for each image, in order, with the detector, version and alpha that gave them."""

    def __init__(self, sent: Json) -> None:
        super().__init__(map(Result.of, sent["results"]))
        self.detector: str = sent["detector"]
        self.version: int = sent["version"]
        self.alpha: float = sent["alpha"]


@dataclass
class PastResult(Result):
    """A result from the history. It has no heat map. `answer` and `answer_kind` are what a reviewer said of it."""

    id: int
    scored_at: datetime
    detector: str
    version: int
    alpha: float
    source: str | None
    request_id: str
    answer: str | None
    answer_kind: str | None


class Page(list[_Row]):
    """Rows of the history, the newest first. `next` is the `cursor` of the following page, or None on the last."""

    def __init__(self, rows: Iterable[_Row], sent: Json) -> None:
        super().__init__(rows)
        self.next: str | None = sent["next"]
        self.gaps: list[Json] = sent.get("gaps", [])
        """Of a search for results: the times in which some were given, but could not be recorded."""


@dataclass
class DetectorInfo(_Answer):
    """A detector's description. The fields from `preset` on come only from `Client.detector`."""

    name: str
    version: int
    current_version: int | None
    versions: list[int]
    created: datetime
    spaces: list[str]
    precision: str
    alpha: float
    smallest_alpha: float
    false_alarm_interval: tuple[float, float]
    preset: str | None
    image_size: tuple[int, int] | None
    roi: tuple[int, int, int, int] | None
    resolution: int | None
    smallest_flaw: int | None
    threshold: float | None
    chosen_threshold: float | None
    min_size: int | None
    kinds: list[str] | None
    tolerance: Json | None
    images: Json | None
    lessons: list[Json] | None


@dataclass
class Progress(_Answer):
    done: int
    total: int
    stage: str | None


@dataclass
class Group(_Answer):
    """Flagged images whose faults look alike. `filenames` has the most typical first, and at most 200."""

    count: int
    filenames: list[str]
    positions: list[int]
    reason: str
    kinds: dict[str, int]


@dataclass
class Job(_Answer):
    id: str
    kind: str | None
    status: str
    detector: str | None
    version: int | None
    alpha: float | None
    created: datetime
    finished: datetime | None
    expires: datetime | None
    progress: Progress
    skipped: int
    skipped_files: list[str] | None
    error: str | None
    summary: Json | None
    uploaded: Json | None
    keep_images: bool | None

    @property
    def groups(self) -> list[Group]:
        """Of a batch that has succeeded: its flagged images by likeness, the largest group first."""
        return [Group.of(sent) for sent in (self.summary or {}).get("groups", [])]


@dataclass
class Shift(_Answer):
    signal: str
    direction: str
    p_value: float
    share: float
    expected_share: float
    text: str


@dataclass
class SourceDrift(_Answer):
    drift: bool
    p_value: float
    count: int
    signed_bhattacharyya: dict[str, float]
    moved: list[Shift]


@dataclass
class Drift(SourceDrift):
    detector: str
    version: int
    windows_since: datetime
    drifting_sources: list[str]
    sources: dict[str, SourceDrift]


@dataclass
class Flagged(_Answer):
    filename: str
    source: str
    time: datetime
    score: float
    p_value: float
    reason: str | None
    thumbnail: str | None
