"""What only the web page asks. These routes are no part of the public interface, and what they score is no traffic."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from oodflow.errors import LimitError, NotFoundError
from oodflow.explain.reference_thumbnails import ReferenceThumbnails
from oodflow.inputs.view import View
from oodflow.scoring.conformal import smallest_alpha
from oodflow_service.history import results as past_results
from oodflow_service.jobs import results, tables
from oodflow_service.live import scoring
from oodflow_service.routes.history import IdPath
from oodflow_service.state import AlphaQuery, AppState, FilenameQuery, State
from oodflow_worker.jobs.records import Submission
from oodflow_worker.messages import Previewing, Reply, Upload

router = APIRouter(include_in_schema=False)

_MOST_IMAGES_A_FILE = 12
_PATIENCE_SECONDS = 120
_Images = Callable[[View, scoring.Hold], Awaitable[list[Upload]]]


@router.post("/page/detectors/{detector}/look")
async def look_at_a_file(
    detector: str,
    request: Request,
    state: State,
    filename: FilenameQuery = None,
    alpha: AlphaQuery = None,
    original: bool = False,
) -> list[dict[str, Any]]:
    async def images(view: View, hold: scoring.Hold) -> list[Upload]:
        found = await scoring.sent_images(request, view, hold, raw_name=filename)
        if len(found) > _MOST_IMAGES_A_FILE:
            raise LimitError(f"it holds more than {_MOST_IMAGES_A_FILE} images: use Batch for it")
        return found

    return await _looks(request, state, detector, images, alpha, original)


@router.get("/page/jobs/{id}/images/{position}")
async def look_at_a_batchs_image(
    id: str, position: int, request: Request, state: State, alpha: AlphaQuery = None, original: bool = False
) -> dict[str, Any]:
    job = await asyncio.to_thread(state.jobs.submission, id)

    chunk, offset = _place_of_kept_image(job, position)

    async def images(*_: object) -> list[Upload]:
        return [(await asyncio.to_thread(state.jobs.chunk, job, chunk))[offset]]

    try:
        return (await _looks(request, state, job.pinned, images, alpha, original))[0]
    except NotFoundError:  # the version has been deleted
        (image,) = await images()
        result = await asyncio.to_thread(state.jobs.result, job, chunk, offset)
        return await _stored_look(state, job, image, result, alpha, original)


@router.get("/page/results/{id}")
def result_with_thumbnail(id: IdPath, state: State) -> dict[str, Any]:
    state.history.gallery.flush()
    return past_results.one(state.history.database, id) | {"thumbnail": state.history.gallery.thumbnail(id)}


@router.get("/page/results/{id}/look")
async def look_at_a_past_result(
    id: IdPath, request: Request, state: State, alpha: AlphaQuery = None, original: bool = False
) -> dict[str, Any]:
    """It is scored again for its heat map: by the version that flagged it, or by the current one if that has gone."""
    # Not in asyncio's threads, which score requests need and a frozen database could fill.
    row = await run_in_threadpool(past_results.one, state.history.database, id)
    file = await run_in_threadpool(state.history.gallery.original, id)

    async def images(*_: object) -> list[Upload]:
        return [Upload(row["filename"], file)]

    try:
        (look,) = await _looks(request, state, f"{row['detector']}@{row['version']}", images, alpha, original)
    except NotFoundError:
        (look,) = await _looks(request, state, row["detector"], images, None, original)
        # The verdict on screen is the recorded one, so the other version's scale must not stand beside it.
        look |= {"result": row, "version": row["version"], "alpha": row["alpha"], "histogram": None}
    return look


@router.get("/page/jobs/{id}/rows")
def rows(
    id: str,
    state: State,
    alpha: Annotated[float, Query(gt=0, lt=1)],
    show: tables.Show = "all",
    order: tables.Order = "strangest",
    name: str = "",
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> dict[str, Any]:
    job = state.jobs.submission(id)
    found = state.tables.of(id).page(results.other_alpha(job, alpha), show, order, name, offset, limit)
    return found | {"images_kept": job.keep_images}


@router.get("/page/detectors/{detector}/strangest")
def strangest(detector: str, state: State) -> list[tuple[str, str]]:
    return ReferenceThumbnails.from_arrays(state.store.album(state.store.open(detector))).strangest


async def _looks(
    request: Request, state: AppState, detector: str, images: _Images, alpha: float | None, original: bool
) -> list[dict[str, Any]]:
    """For each image, all that the viewer shows."""
    options = scoring.RequestOptions(alpha, True, "web-page", _PATIENCE_SECONDS, "original" if original else "picture")

    async def read(view: View, hold: scoring.Hold) -> tuple[list[Upload], scoring.RequestOptions]:
        return await images(view, hold), options

    (name, version, record), alpha, _, _, entries = await scoring.scored(request, state, detector, read, options)
    about = {
        "detector": name,
        "version": version,
        "alpha": alpha,
        "smallest_alpha": smallest_alpha(record.manifest.images.calibration),
        "threshold": record.reference.threshold(alpha),
        "histogram": record.manifest.score_histogram,
        "roi": record.manifest.view.roi,
        "fitted_size": record.manifest.view.size,
    }
    return [about | {"result": entry.result} | dict(entry.preview or {}) for entry in entries]


async def _stored_look(
    state: AppState, job: Submission, image: Upload, result: dict[str, Any], alpha: float | None, original: bool
) -> dict[str, Any]:
    """A batch's picture with its stored boxes. Only the detector could add a heat map."""
    look: dict[str, Any] = {"detector": job.detector, "version": job.version, "alpha": alpha or job.alpha}
    look["result"] = results.at_alpha(result, results.other_alpha(job, alpha))
    scored_with = job.scored_with
    if scored_with:
        look["smallest_alpha"] = smallest_alpha(scored_with.calibration_images)
        look |= {"roi": scored_with.roi, "fitted_size": scored_with.fitted_size}
    if "error" in result:
        return look
    task = Previewing(window=scored_with.window if scored_with else None, with_original=original)
    with state.live.admitted():
        answer = await asyncio.to_thread(state.queue.ask, task.packed([image]), _PATIENCE_SECONDS, lambda: True)
    (entry,) = Reply.model_validate_json(answer or b"").checked().entries
    return look | dict(entry.preview or {})


def _place_of_kept_image(job: Submission, position: int) -> tuple[int, int]:
    """The image's chunk, and its position in that."""
    for index, count in enumerate(job.chunks if job.keep_images else ()):
        if 0 <= position < count:
            return index, position
        position -= count
    raise NotFoundError("this batch has not kept that image")
