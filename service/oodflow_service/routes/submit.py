"""Submitting a batch, a fit or a lesson."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import IO, Annotated, Any, Literal

from fastapi import APIRouter, Header, Query, Request, Response

from oodflow.config import FitConfig, ThresholdTarget
from oodflow.errors import InputError, UnavailableError
from oodflow.fitting import presets
from oodflow.inputs.formats.multiframe import FrameSampling
from oodflow.options import Option, taking, values_of
from oodflow.space_names import BUILT_IN
from oodflow.storage.names import NAME_PATTERN, check_new_name
from oodflow_service.bodies import uploads
from oodflow_service.jobs.idempotency import RequestDigest, require_repeat
from oodflow_service.jobs.writer import JobWriter, most_bytes
from oodflow_service.problems import BusyError, documented
from oodflow_service.schemas import Job
from oodflow_service.state import ADMIN, AlphaQuery, AppState, DetectorPath, FilenameQuery, SamplingQuery, State
from oodflow_worker import logs
from oodflow_worker.jobs.records import FitOptions, ScoredWith, Submission, TeachOptions
from oodflow_worker.jobs.store import new_id

router = APIRouter(tags=["jobs"])

_MOST_WIDTH = 256
_ACCEPTED: dict[str, Any] = {
    "status_code": 202,
    "response_model_exclude_none": True,
    "responses": documented(404, 409, 413, 429),
}
_Key = Annotated[
    str | None,
    Header(max_length=255, description="A repeat of the request returns its first job. Other work gets 409."),
]
_Files = AsyncGenerator[tuple[uploads.Sent, IO[bytes]], None]
_FIELDS = {
    "score": (uploads.FILES,),
    "fit": (uploads.FILES, uploads.MASK),
    "teach": (uploads.FINE, uploads.DEFECT, uploads.MASKS),
}
_BuiltInSpace = Literal[*BUILT_IN]  # type: ignore[valid-type]
_STRICTER: dict[str, Any] = {
    "spaces": Annotated[list[_BuiltInSpace] | None, Query(alias="space", description="May be repeated.")],
    "width": Annotated[int | None, Query(ge=1, le=_MOST_WIDTH, description="Of the paper recipe's network.")],
}
"""A request must not make a worker read a path, download a network, or build one of any size."""


def _as_query(option: Option) -> tuple[Any, Any]:
    """The annotation and default with which FastAPI takes an option of a fit or a lesson."""
    bounds: dict[str, Any] = option.bounds
    query = Query(alias=option.alias, description=option.help, **bounds)
    annotation = _STRICTER.get(option.name) or Annotated[option.text_type or option.annotation, query]
    return annotation, None if option.text_type else option.default


@router.post("/v1/detectors/{detector}/jobs", openapi_extra=uploads.request_body(), **_ACCEPTED)
async def submit_batch(
    detector: DetectorPath,
    request: Request,
    response: Response,
    state: State,
    sampling: SamplingQuery,
    alpha: AlphaQuery = None,
    filename: FilenameQuery = None,
    keep_images: Annotated[bool, Query(description="Keep the images and thumbnails until the job expires.")] = False,
    idempotency_key: _Key = None,
) -> Job:
    """Score images, archives and arrays in the background. The batch is stored before the answer is sent."""
    name, version, record = await asyncio.to_thread(state.store.open, detector)
    view = record.manifest.view
    submission = Submission(
        id=new_id(),
        request_id=logs.request_id.get(),
        detector=name,
        version=version,
        alpha=record.manifest.alpha(alpha),
        spaces=record.manifest.space_names,
        keep_images=keep_images,
        scored_with=ScoredWith(
            calibration_images=record.manifest.images.calibration,
            rate_alone=record.manifest.threshold is None and not record.manifest.min_size,
            roi=view.roi,
            fitted_size=view.size,
            window=view.window,
        ),
    )
    return await _accept(request, response, state, submission, idempotency_key, sampling, filename)


@router.post("/v1/detectors", dependencies=ADMIN, openapi_extra=uploads.request_body(uploads.MASK), **_ACCEPTED)
@taking(FitConfig, _as_query)
async def submit_fit(
    request: Request,
    response: Response,
    state: State,
    sampling: SamplingQuery,
    name: Annotated[str, Query(json_schema_extra={"pattern": f"^{NAME_PATTERN}$"}, examples=["shop"])],
    promote: bool = True,
    idempotency_key: _Key = None,
    **chosen: Any,
) -> Job:
    """Fit a detector on uploaded normal images, as a job. A form may have a `mask` too. Takes the admin key."""
    config = presets.check(FitConfig(**chosen))
    submission = Submission(
        id=new_id(),
        request_id=logs.request_id.get(),
        detector=check_new_name(name),
        fit=FitOptions(promote=promote, **values_of(config)),
        spaces=list(config.spaces),
    )
    return await _accept(request, response, state, submission, idempotency_key, sampling)


@router.post("/v1/detectors/{detector}/teach", dependencies=ADMIN, openapi_extra=uploads.lesson_body(), **_ACCEPTED)
@taking(ThresholdTarget, _as_query)
async def submit_lesson(
    detector: DetectorPath,
    request: Request,
    response: Response,
    state: State,
    sampling: SamplingQuery,
    name: Annotated[str | None, Query(description="Store the result under another name.")] = None,
    promote: bool = True,
    idempotency_key: _Key = None,
    **chosen: Any,
) -> Job:
    """Make a new version, as a job, from the form's `fine` and `defect` images and `masks`. Takes the admin key."""
    own_name, version, record = await asyncio.to_thread(state.store.open, detector)
    config = ThresholdTarget(**chosen)
    if config == ThresholdTarget() and not uploads.is_form(request):
        raise InputError("there is nothing to teach: send a form with 'fine' or 'defect' files, or an alpha")
    record.manifest.alpha(config.alpha)
    on_current = await asyncio.to_thread(state.store.current, own_name) == version or "@" not in detector
    options = TeachOptions(
        name=check_new_name(name or own_name), promote=promote, on_current=on_current, **values_of(config)
    )
    submission = Submission(
        id=new_id(),
        request_id=logs.request_id.get(),
        detector=own_name,
        version=version,
        teach=options,
        spaces=record.manifest.space_names,
    )
    return await _accept(request, response, state, submission, idempotency_key, sampling)


async def _accept(
    request: Request,
    response: Response,
    state: AppState,
    submission: Submission,
    key: str | None,
    sampling: FrameSampling,
    filename: str | None = None,
) -> Job:
    files = uploads.files(request, *most_bytes(state.settings), fields=_FIELDS[submission.kind], raw_name=filename)
    async with aclosing(files):
        digest = RequestDigest(request) if key else None
        job = await asyncio.to_thread(state.jobs.for_key, key) if key else None
        if job and digest:
            async for sent, stream in files:
                await asyncio.to_thread(digest.add, sent, stream)
            submission.request_digest = digest.hexdigest()
        else:
            job = await _start(state, submission, files, sampling, key, digest)
    if job != submission.id:
        with suppress(UnavailableError):  # a damaged job is shown as such
            require_repeat(await asyncio.to_thread(state.jobs.submission, job), submission)
    response.headers["Location"] = f"/v1/jobs/{job}"
    return await asyncio.to_thread(state.job, job)


async def _start(
    state: AppState,
    submission: Submission,
    files: _Files,
    sampling: FrameSampling,
    key: str | None,
    digest: RequestDigest | None,
) -> str:
    """Store the upload as a job. Returns its id, or that of a job which took the key meanwhile."""
    backlog = len(await asyncio.to_thread(state.jobs.unfinished)) + state.uploading_jobs
    if backlog >= state.settings.max_unfinished_jobs:
        raise BusyError(f"{backlog} jobs are queued or running (OODFLOW_MAX_UNFINISHED_JOBS)")
    sampling = replace(sampling, for_fit=bool(submission.fit))
    writer = JobWriter(state.jobs, state.job_parsers, state.settings, submission, sampling)
    state.uploading_jobs += 1
    try:
        async for sent, stream in files:
            if digest:
                await asyncio.to_thread(digest.add, sent, stream)
            await state.job_parsers.run(writer.add, sent, stream)
        submission.request_digest = digest.hexdigest() if digest else None
        job = await asyncio.to_thread(writer.submit, key)
        if not submission.fit:  # from here on its version cannot be deleted, but during the upload it could
            await asyncio.to_thread(state.store.require_kept, submission.pinned)
    except Exception:
        await asyncio.to_thread(writer.abandon)
        raise
    finally:
        state.uploading_jobs -= 1
    state.scheduler.wake()
    await asyncio.to_thread(state.history.notifier.await_end, job)
    return job
