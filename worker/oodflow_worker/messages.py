"""What passes between front ends, workers and their child processes: a JSON header, then raw files."""

import struct
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self, TypeVar

from pydantic import AfterValidator, BaseModel, Field

from oodflow import errors
from oodflow.errors import OodflowError
from oodflow.inputs.window import Window
from oodflow.monitoring.events import FrameSample
from oodflow.results import with_verdict

if TYPE_CHECKING:
    from oodflow.inputs.items import Item

LOAD = "load"
PreviewMode = Literal["nothing", "picture", "original"]
"""What comes back beside a result: a picture for the page, and perhaps the image itself too, as a file."""
WARM_UP_TIMEOUT = 20
"""The seconds that anyone waits for a version to be loaded ahead."""
WARM_UP_POLL_SECONDS = 0.05
_SIZE = struct.Struct("<Q")
_Header = TypeVar("_Header", bound=BaseModel)


class Page(BaseModel):
    """One picture of a video or a stack."""

    number: int
    stored: str | None = None
    """Where a job keeps that file. Otherwise it is the upload's data."""


class Upload(NamedTuple):
    """An image file, or why there is none."""

    name: str
    data: bytes = b""
    error: str | None = None
    too_large: bool = False
    """Whether the error is that of a limit."""
    page: Page | None = None

    def shares_file(self, other: "Upload") -> bool:
        return bool(self.page and self.data) and self.data is other.data

    @classmethod
    def failed(cls, name: str, error: errors.InputError) -> "Upload":
        return cls(name, b"", str(error), isinstance(error, errors.LimitError))

    @classmethod
    def of(cls, item: "Item") -> "Upload":
        try:
            return cls(item.name, item.file_bytes())
        except errors.InputError as error:
            return cls.failed(item.name, error)


class Images(BaseModel):
    """The header of a list of uploads; their bytes follow it."""

    names: list[str] = []
    errors: dict[int, str] = {}
    too_large: list[int] = []
    pages: dict[int, Page] = {}
    repeats: list[int] = []
    """These are pages of the same file as the upload before, which is sent once."""

    def packed(self, uploads: Sequence[Upload]) -> bytes:
        repeats = [i for i in range(1, len(uploads)) if uploads[i].shares_file(uploads[i - 1])]
        listed = {
            "repeats": repeats,
            "names": [upload.name for upload in uploads],
            "errors": {index: upload.error for index, upload in enumerate(uploads) if upload.error},
            "too_large": [index for index, upload in enumerate(uploads) if upload.too_large],
            "pages": {index: upload.page for index, upload in enumerate(uploads) if upload.page},
        }
        return pack(
            self.model_copy(update=listed), [b"" if i in repeats else each.data for i, each in enumerate(uploads)]
        )

    @classmethod
    def unpacked(cls, message: bytes) -> tuple[Self, list[Upload]]:
        header, files = unpack(cls, message)
        for index in header.repeats:
            files[index] = files[index - 1]
        pairs = enumerate(zip(header.names, files, strict=True))
        return header, [
            Upload(name, data, header.errors.get(index), index in header.too_large, header.pages.get(index))
            for index, (name, data) in pairs
        ]


class Scoring(Images):
    kind: Literal["score"] = "score"
    detector: str
    """Always `name@version`, so that a promotion cannot split a request or a batch between versions."""
    key: str = ""
    """`Opened.key`, as the sender saw it. A child that has that detector need not look at the store."""
    alpha: float
    explain: bool = False
    thumbnails: bool = False
    """Whether flagged images come back with a small picture."""
    signatures: bool = False
    """Whether flagged images come back with the numbers that a summary groups them by."""
    samples: bool = False
    """Whether images come back with what the rule for camera events needs."""
    preview: PreviewMode = "nothing"
    seconds: float | None = None
    """After this long nobody waits for the answer."""
    overdue_seconds: float | None = None
    """After a silence this long, other requests stop waiting for it."""
    shared: bool = False
    """Whether its images are of several requests."""
    request_ids: list[str] = []
    sent: float = Field(default_factory=time.time)


class Previewing(Images):
    """It asks only for pictures, and so needs no detector."""

    kind: Literal["preview"] = "preview"
    window: Window | None = None
    with_original: bool = False


class WarmUp(BaseModel):
    """It is answered at once, and may be repeated until the reply no longer says `loading`."""

    kind: Literal["warm"] = "warm"
    detector: str
    staged: bool = False


class Fitting(BaseModel):
    kind: Literal["fit"] = "fit"
    job: str
    base: str
    """The `name@version` that a lesson is applied to."""


class JobTask(BaseModel):
    """A step of a job. Running one twice is harmless."""

    job: str
    step: str
    """A chunk's number, `fit` or `summary`."""
    sent: float = Field(default_factory=time.time)

    @property
    def key(self) -> str:
        return f"{self.job}-{self.step}"


class Problem(BaseModel):
    """An `OodflowError` on its way between processes."""

    kind: str
    message: str

    @classmethod
    def of(cls, error: OodflowError) -> Self:
        return cls(kind=type(error).__name__, message=str(error))

    def error(self) -> OodflowError:
        rebuilt: OodflowError = getattr(errors, self.kind, errors.UnavailableError)(self.message)
        return rebuilt


class Preview(BaseModel):
    """Pictures are `data:` URLs."""

    picture: str
    size: tuple[int, int]
    """Of the upright original, in whose pixels the boxes are."""
    similar: tuple[str, str] | None = None
    """The name and picture of the most similar normal image."""
    original: str | None = None
    """In base64."""


class Entry(BaseModel):
    """One image's outcome."""

    result: Annotated[dict[str, Any], AfterValidator(with_verdict)]
    values: dict[str, float] = {}
    too_large: bool = False
    out_of_memory: bool = False
    thumbnail: str | None = None
    signature: list[float] | None = None
    sample: FrameSample | None = None
    preview: Preview | None = None

    @classmethod
    def failed(cls, name: str, error: str, out_of_memory: bool = False) -> Self:
        return cls(result={"filename": name, "error": error}, out_of_memory=out_of_memory)


class ProgressReport(BaseModel):
    stage: str
    done: int = 0
    total: int = 0
    fraction: float | None = None
    seconds_left: int | None = None


class Reply(BaseModel):
    """A child sends any number of replies that hold only a `progress`, and then the real one."""

    progress: ProgressReport | None = None
    problem: Problem | None = None
    entries: list[Entry] = []
    send_apart: bool = False
    """A shared task hung, so each of its requests must come again by itself."""
    loading: bool = False
    cache_full: bool = False
    """To a warm-up: loading one more detector would push another out."""
    stage_seconds: dict[str, float] = {}
    gpu_bytes: int | None = None

    @property
    def work_seconds(self) -> float:
        return sum(seconds for stage, seconds in self.stage_seconds.items() if stage != LOAD)

    def checked(self) -> Self:
        if self.problem:
            raise self.problem.error()
        return self


def pack(header: BaseModel, files: Sequence[bytes] = ()) -> bytes:
    parts = [header.model_dump_json().encode(), *files]
    return b"".join(piece for part in parts for piece in (_SIZE.pack(len(part)), part))


def unpack(kind: type[_Header], message: bytes) -> tuple[_Header, list[bytes]]:
    """Raises `ValueError` if the message is damaged."""
    return header_of(kind, message), list(_parts(message))[1:]


def header_of(kind: type[_Header], message: bytes) -> _Header:
    return kind.model_validate_json(next(_parts(message), b""))


def _parts(message: bytes) -> Iterator[bytes]:
    position = 0
    while position < len(message):
        start = position + _SIZE.size
        position = start + (_SIZE.unpack_from(message, position)[0] if start <= len(message) else 0)
        if position > len(message):
            raise ValueError("it is cut short")
        yield message[start:position]


class Kind(BaseModel):
    """Enough of a header to tell what the rest is."""

    kind: Literal["score", "preview", "warm", "fit"]
