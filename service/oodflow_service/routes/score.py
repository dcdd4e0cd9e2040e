"""Scoring while the client waits."""

import logging
from collections.abc import Callable
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import JSONResponse

from oodflow.errors import InputError, LimitError, UnavailableError
from oodflow.images.limits import MEGABYTE
from oodflow_service import uploads
from oodflow_service.live import Terms
from oodflow_service.problems import documented
from oodflow_service.schemas import ScoreResponse
from oodflow_service.settings import ServiceSettings
from oodflow_service.state import AlphaQuery, DetectorPath, Service, SourceQuery
from oodflow_worker import metrics
from oodflow_worker.messages import Entry, Upload

router = APIRouter(tags=["scoring"])
log = logging.getLogger(__name__)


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
    alpha: AlphaQuery = None,
    explain: Annotated[bool, Query(description="Add reasons and a heat map to each result.")] = False,
    source: SourceQuery = None,
) -> JSONResponse:
    """Score one image as the body, or several as `files`. A bad file among good ones gets an `error` entry."""
    with parts.live.admitted() as hold:
        name, version, record = await parts.open_detector(detector)
        terms = Terms(f"{name}@{version}", record.manifest.alpha(alpha), explain)
        entries = await parts.live.score(terms, await _read(request, parts.settings, hold))
    metrics.observe_images(name, "live", record.manifest, entries)
    _require_one_good(entries)
    try:
        await parts.record_traffic((terms.detector, source), *entries)
    except UnavailableError as error:  # the answer is worth more than its place in the drift window
        log.warning("%s", error)
    results = [entry.result for entry in entries]
    return JSONResponse({"detector": name, "version": version, "alpha": terms.alpha, "results": results})


async def _read(request: Request, settings: ServiceSettings, hold: Callable[[int], None]) -> list[Upload]:
    limits, found = settings.image_limits, list[Upload]()
    if uploads.is_form(request):
        most = settings.max_request_mb * MEGABYTE
        too_large = f"over the limit of {settings.max_request_mb:g} MB a score request (OODFLOW_MAX_REQUEST_MB)"
    else:
        most, too_large = limits.max_bytes, limits.too_many_bytes
    async with aclosing(uploads.files(request, most, too_large, hold)) as files:
        async for (_, name), stream in files:
            if len(found) == settings.max_request_images:
                raise LimitError(
                    f"over the limit of {len(found)} images a score request (OODFLOW_MAX_REQUEST_IMAGES): submit a job"
                )
            data = stream.read(limits.max_bytes + 1)
            found.append(
                Upload(name, data) if len(data) <= limits.max_bytes else Upload(name, error=limits.too_many_bytes)
            )
    return found


def _require_one_good(entries: list[Entry]) -> None:
    if all("error" in entry.result for entry in entries):
        first = entries[0]
        raise (LimitError if first.too_large else InputError)(f"{first.result['filename']}: {first.result['error']}")
