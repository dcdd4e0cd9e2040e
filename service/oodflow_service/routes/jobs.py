"""Following, cancelling, erasing and collecting jobs."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from fastapi.responses import StreamingResponse

from oodflow.errors import ConflictError, NotFoundError
from oodflow.result_files import csv_lines, jsonl_lines
from oodflow_service.jobs import results
from oodflow_service.middleware.access import require_admin
from oodflow_service.problems import documented
from oodflow_service.schemas import Job, JobList
from oodflow_service.state import State
from oodflow_worker.jobs.records import Outcome

router = APIRouter(tags=["jobs"])

_MEDIA_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv"}
_LINES_A_WRITE = 500


@router.get("/v1/jobs", response_model_exclude_none=True)
def list_jobs(
    state: State,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    before: Annotated[str | None, Query(description="A job's id: list only older ones.")] = None,
    idempotency_key: Annotated[str | None, Query(max_length=255, description="List only this key's job.")] = None,
) -> JobList:
    if idempotency_key is None:
        ids = state.jobs.ids()
    else:
        keyed = state.jobs.for_key(idempotency_key)
        ids = [keyed] if keyed else []
    found: list[Job] = []
    for job in reversed(ids):
        if len(found) < limit and (not before or job < before):
            with suppress(NotFoundError):  # still uploading
                found.append(state.job(job).model_copy(update={"summary": None, "skipped_files": None}))
    return JobList(jobs=found)


@router.get("/v1/jobs/{id}", response_model_exclude_none=True, responses=documented(404))
def describe_job(id: str, state: State) -> Job:
    return state.job(id)


@router.delete("/v1/jobs/{id}", response_model_exclude_none=True, responses=documented(404))
def cancel_job(
    id: str,
    request: Request,
    state: State,
    erase: Annotated[bool, Query(description="Also remove the job, with its results and images.")] = False,
) -> Job:
    """Cancel a job. One that has ended stays as it is, unless it is erased. Any but a batch takes the admin key."""
    if state.job(id).kind != "score":
        require_admin(request, state.settings)
    state.jobs.finish(id, Outcome(status="cancelled"))
    ended = state.job(id)
    if erase:
        state.jobs.remove(id)
        state.tables.forget()
    return ended


@router.get(
    "/v1/jobs/{id}/results",
    response_class=StreamingResponse,
    responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}, **documented(404, 409)},
)
def job_results(
    id: str,
    state: State,
    format: Literal["jsonl", "csv"] = "jsonl",
    alpha: Annotated[float | None, Query(gt=0, lt=1, description="Judge the results at this false-alarm rate.")] = None,
) -> StreamingResponse:
    """One result for each image, in input order. A cancelled or failed batch gives those that it finished.

    A CSV file ends with a row for each skipped file.
    """
    job = state.jobs.submission(id)
    if job.makes_version:
        raise ConflictError(f"job {id} is a {job.kind} job, which has a summary and no results: see /v1/jobs/{id}")
    if not state.jobs.is_finished(id):
        raise ConflictError(f"job {id} has not ended: follow it at /v1/jobs/{id}")
    rows = results.rows(state.jobs, job, results.other_alpha(job, alpha))
    if format == "csv":
        lines = csv_lines(chain(rows, results.skipped_rows(state.jobs, job)), job.spaces)
    else:
        lines = jsonl_lines(rows)
    headers = {"Content-Disposition": f'attachment; filename="{id}.{format}"'}
    return StreamingResponse(_in_blocks(lines), media_type=_MEDIA_TYPES[format], headers=headers)


def _in_blocks(lines: Iterator[str]) -> Iterator[str]:
    return iter(lambda: "".join(islice(lines, _LINES_A_WRITE)), "")
