"""The server's answers as typed objects. Their fields are those that the HTTP API describes."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from types import UnionType
from typing import Any, Self, get_args, get_origin, get_type_hints

Json = dict[str, Any]
_fields_of: Callable[[type], Json] = cache(get_type_hints)


class _Answer:
    @classmethod
    def of(cls, sent: Json) -> Self:
        """A field that was not sent is None."""
        made = cls(**{name: _typed(kind, sent.get(name)) for name, kind in _fields_of(cls).items()})
        vars(made)["_sent"] = sent
        return made

    def to_dict(self) -> Json:
        """As the server sent it, with any fields that this client does not know."""
        return dict(vars(self)["_sent"])


def _typed(kind: Any, value: Any) -> Any:
    kind = get_args(kind)[0] if isinstance(kind, UnionType) else kind
    container, inner = get_origin(kind), get_args(kind)
    if value is None or kind is Any:
        return value
    if container is dict:
        return {key: _typed(inner[1], each) for key, each in value.items()}
    if container:
        return container(_typed(inner[0], each) for each in value)
    return datetime.fromisoformat(value) if kind is datetime else kind.of(value) if issubclass(kind, _Answer) else value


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
    """One for each image, in order, and what they were scored with."""

    def __init__(self, sent: Json) -> None:
        super().__init__(map(Result.of, sent["results"]))
        self.detector: str = sent["detector"]
        self.version: int = sent["version"]
        self.alpha: float = sent["alpha"]


@dataclass
class DetectorInfo(_Answer):
    """The fields from `preset` on come only from `Client.detector`."""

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
    images: Json | None
    lessons: list[Json] | None


@dataclass
class Progress(_Answer):
    done: int
    total: int
    stage: str | None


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
