"""Scoring while the client waits."""

import asyncio
import io
import logging
import time
from collections.abc import Callable
from contextlib import aclosing
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import JSONResponse

from oodflow.errors import InputError, LimitError, OutOfMemoryError, UnavailableError
from oodflow.images import clutter, unreeling
from oodflow.images.limits import MEGABYTE
from oodflow.images.reels import Thinning
from oodflow_service import backlog, uploads
from oodflow_service.problems import documented
from oodflow_service.schemas import ScoreResponse
from oodflow_service.settings import ServiceSettings
from oodflow_service.state import AlphaQuery, DetectorPath, Service, SourceQuery, ThinningQuery
from oodflow_worker import logs, metrics
from oodflow_worker.messages import Entry, Page, Upload

router = APIRouter(tags=["scoring"])
_complaints = logs.Complaints(logging.getLogger(__name__))


@router.post(
    "/v1/detectors/{detector}/score",
    response_model=ScoreResponse,
    responses=documented(404, 413, 429),
    openapi_extra=uploads.request_body(),
)
async def score(
    detector: DetectorPath,
    request: Request,
    parts: Service,
    thinning: ThinningQuery,
    alpha: AlphaQuery = None,
    explain: Annotated[bool, Query(description="Add reasons and a heat map to each result.")] = False,
    source: SourceQuery = None,
    timeout: Annotated[
        float | None, Query(gt=0, allow_inf_nan=False, description="The seconds that you will wait for the answer.")
    ] = None,
) -> JSONResponse:
    """Score one image as the body, or several as `files`. A bad file among good ones gets an `error` entry."""
    arrived, longest = time.monotonic(), parts.settings.request_seconds
    timeout = timeout and min(timeout, longest)
    with parts.live.admitted() as hold:
        name, version, record = await parts.open_detector(detector)
        terms = backlog.Terms(f"{name}@{version}", record.manifest.alpha(alpha), explain)
        parts.live.require_time(terms, source, timeout)
        images = await _read(request, parts.settings, hold, thinning)
        parts.live.require_time(terms, source, timeout)  # again, since others may have been uploading too
        deadline = arrived + timeout if timeout else time.monotonic() + longest
        asked = backlog.Request(logs.request_id.get(), terms, source, deadline)
        entries = await parts.live.score(asked, images, uploads.hanging_up(request))
    metrics.observe_images(name, "live", record.manifest, entries)
    _require_one_good(entries)
    try:
        await parts.record_traffic((terms.detector, source), *entries)
    except UnavailableError as error:  # the answer is worth more than its place in the drift window
        _complaints.say(str(error))
    results = [entry.result for entry in entries]
    return JSONResponse({"detector": name, "version": version, "alpha": terms.alpha, "results": results})


async def _read(
    request: Request, settings: ServiceSettings, hold: Callable[[int], None], thinning: Thinning
) -> list[Upload]:
    limits, found = settings.image_limits, list[Upload]()
    if uploads.is_form(request):
        most = settings.max_request_mb * MEGABYTE
        too_large = f"over the limit of {settings.max_request_mb:g} MB a score request (OODFLOW_MAX_REQUEST_MB)"
    else:
        most, too_large = limits.max_bytes, limits.too_many_bytes
    async with aclosing(uploads.files(request, most, too_large, hold)) as files:
        async for (_, name), stream in files:
            if len(data := stream.read(limits.max_bytes + 1)) > limits.max_bytes:
                found.append(Upload(name, b"", limits.too_many_bytes, True))
            elif clutter.reel_kind(data[: clutter.HEAD_BYTES]):
                found += await asyncio.to_thread(_pages, name, data, settings, thinning)
            else:
                found.append(Upload(name, data))
            if len(found) > (count := settings.max_request_images):
                raise LimitError(
                    f"over the limit of {count} images a score request (OODFLOW_MAX_REQUEST_IMAGES): submit a job"
                )
    return found


def _pages(name: str, data: bytes, settings: ServiceSettings, thinning: Thinning) -> list[Upload]:
    """They share one copy of the file, which the worker decodes."""
    if (items := unreeling.items(name, io.BytesIO(data), settings.image_limits, thinning)) is None:
        return [Upload(name, data)]
    pages, file = [], b""
    for item in islice(items, settings.max_request_images + 1):
        if item.place and not file:
            item.place[0].file.seek(0)
            file = item.place[0].file.read()
        pages.append(Upload(item.name, file, page=Page(number=item.place[1])) if item.place else Upload.of(item))
    return pages


def _require_one_good(entries: list[Entry]) -> None:
    if all("error" in entry.result for entry in entries):
        first = entries[0]
        kind = OutOfMemoryError if first.out_of_memory else LimitError if first.too_large else InputError
        raise kind(f"{first.result['filename']}: {first.result['error']}")
