"""The path of a live request from any route: admission, a worker, and the record of its traffic."""

import io
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import IO, NamedTuple

from fastapi import Request

from oodflow.errors import InputError, LimitError, OodflowError, OutOfMemoryError
from oodflow.inputs.formats import filetypes
from oodflow.inputs.formats.multiframe import EVERY_FRAME, FrameSampling
from oodflow.inputs.limits import MEGABYTE
from oodflow.inputs.sources import stacks
from oodflow.inputs.view import View
from oodflow.store import Opened
from oodflow_service.bodies import uploads
from oodflow_service.live import backlog
from oodflow_service.parsing.messages import ParseRequest
from oodflow_service.settings import ServiceSettings
from oodflow_service.state import AppState
from oodflow_worker import logs, metrics
from oodflow_worker.messages import Entry, PreviewMode, Upload


class RequestOptions(NamedTuple):
    alpha: float | None = None
    explain: bool = False
    source: str | None = None
    timeout: float | None = None
    preview: PreviewMode = "nothing"


class Answer(NamedTuple):
    opened: Opened
    alpha: float
    source: str | None
    images: list[Upload]
    entries: list[Entry]


Hold = Callable[[int], None]
Read = Callable[[View, Hold], Awaitable[tuple[list[Upload], RequestOptions]]]


async def answer(
    request: Request, state: AppState, detector: str, read: Read, early: RequestOptions | None = None
) -> Answer:
    """As `scored`, for traffic: it is counted and recorded, and fails if it has no readable image."""
    found = await scored(request, state, detector, read, early)
    (name, _, record), alpha, source, images, entries = found
    metrics.observe_images(name, "live", record.manifest, entries)
    state.history.record(found.opened, alpha, source, images, entries)
    if all("error" in entry.result for entry in entries):
        raise error_of(entries[0])
    return found


async def scored(
    request: Request, state: AppState, detector: str, read: Read, early: RequestOptions | None = None
) -> Answer:
    """With options that are known `early`, a request that would wait too long is refused before its body is read."""
    arrived = time.monotonic()
    longest = state.settings.request_seconds

    def admit(options: RequestOptions) -> backlog.BatchKey:
        batch_key = backlog.BatchKey(
            f"{name}@{version}", record.manifest.alpha(options.alpha), options.explain, options.preview, opened.key
        )
        state.live.require_time(batch_key, options.source, options.timeout and min(options.timeout, longest))
        return batch_key

    with state.live.admitted() as hold:
        name, version, record = opened = await state.open_detector(detector)
        if early:
            admit(early)
        images, options = await read(record.manifest.view, hold)
        batch_key = admit(options)  # again, since others may have been uploading too
        deadline = arrived + min(options.timeout, longest) if options.timeout else time.monotonic() + longest
        asked = backlog.Request(logs.request_id.get(), batch_key, options.source, deadline)
        entries = await state.live.score(asked, images, uploads.hanging_up(request))
    return Answer(opened, batch_key.alpha, options.source, images, entries)


async def sent_images(
    request: Request, view: View, hold: Hold, sampling: FrameSampling = EVERY_FRAME, raw_name: str | None = None
) -> list[Upload]:
    """The images in a raw body or a form."""
    state: AppState = request.app.state.service
    settings = state.settings
    limits = settings.image_limits
    found: list[Upload] = []
    most, too_large = most_bytes(settings) if uploads.is_form(request) else (limits.max_bytes, limits.too_many_bytes)
    async with aclosing(uploads.files(request, most, too_large, hold, raw_name=raw_name)) as files:
        async for (_, name), stream in files:
            found += await images_in(name, stream.read(limits.max_bytes + 1), view, state, sampling)
            check_count(len(found), settings)
    return found


def error_of(entry: Entry) -> OodflowError:
    kind = OutOfMemoryError if entry.out_of_memory else LimitError if entry.too_large else InputError
    return kind(f"{entry.result['filename']}: {entry.result['error']}")


def check_count(count: int, settings: ServiceSettings) -> None:
    most = settings.max_request_images
    if count > most:
        raise LimitError(f"over the limit of {most} images a score request (OODFLOW_MAX_REQUEST_IMAGES): submit a job")


def most_bytes(settings: ServiceSettings) -> tuple[float, str]:
    """The size limit of a request with several images, and what to say past that."""
    too_large = f"over the limit of {settings.max_request_mb:g} MB a score request (OODFLOW_MAX_REQUEST_MB)"
    return settings.max_request_mb * MEGABYTE, too_large


async def images_in(
    name: str, data: bytes, view: View, state: AppState, sampling: FrameSampling = EVERY_FRAME
) -> list[Upload]:
    """The images in one file. Only a file that may hold several is opened, and that by a parser process."""
    settings = state.settings
    if len(data) > settings.image_limits.max_bytes:
        return [Upload.failed(name, LimitError(settings.image_limits.too_many_bytes))]
    is_array = view.vectors or data.startswith(stacks.NPY_MAGIC)
    if not (is_array or filetypes.multiframe_kind(data)):
        return [Upload(name, data)]
    budget, over_budget = most_bytes(settings)
    request = ParseRequest(
        name=name,
        limits=settings.image_limits,
        sampling=sampling,
        vectors=view.vectors,
        budget=budget,
        over_budget=over_budget,
        most_images=settings.max_request_images + 1,
    )
    found = _FoundImages()
    try:
        await state.live_parsers.run(state.live_parsers.parse, request, io.BytesIO(data), found)
    except InputError as error:
        return [Upload(name, b"", str(error).removeprefix(f"{name}: "), isinstance(error, LimitError))]
    return found.uploads or [Upload(name, b"", "the array is empty" if is_array else "no frame was selected")]


class _FoundImages:
    """Collects what a parser finds. The pages of a video or a stack share one copy of it, which the worker decodes."""

    def __init__(self) -> None:
        self.uploads: list[Upload] = []
        self._multiframe = b""

    def open_multiframe(self, file: IO[bytes]) -> None:
        file.seek(0)
        self._multiframe = file.read()

    def add_images(self, uploads: list[Upload]) -> None:
        self.uploads += [each._replace(data=self._multiframe) if each.page else each for each in uploads]

    def add_skipped(self, names: list[str]) -> None:
        """Only archives have files to skip, and a score request takes none."""
