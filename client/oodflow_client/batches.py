"""Any number of images as a series of jobs.

A part's idempotency key is a hash of its content. So a second run finds the jobs of the first, and keeps no state.
"""

import hashlib
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from oodflow_client import operations
from oodflow_client.answers import Job
from oodflow_client.files import File, Images, files_of
from oodflow_client.session import Session, Steps, log

_PART_FILES = 2000
_PART_BYTES = 64 * 2**20
_JOBS_AHEAD = 4
_REPORT_SECONDS = 10

_Part = list[tuple[str, bytes]]


def batch(session: Session, detector: str, images: Images, *, alpha: float | None = None) -> Steps[None]:
    """Yield each image's result, from the version that was current at the start."""
    described = yield from operations.detector(session, detector)
    pinned = f"{described.name}@{described.version}"
    alpha = described.alpha if alpha is None else alpha
    files = session.upload_filter.apply(files_of(images), operations.VECTORS in described.spaces)
    submitted = deque[Job]()
    resuming = False
    for part in _parts(files):
        job, known = yield from _submit(session, pinned, alpha, part)
        if known and not resuming:
            resuming = True
            log.info("Resuming: the server already has some of these images.")
        submitted.append(job)
        if len(submitted) >= _JOBS_AHEAD:
            yield from _collect(session, submitted.popleft())
    for job in submitted:
        yield from _collect(session, job)


def _parts(files: Iterable[File]) -> Iterator[_Part]:
    part: _Part = []
    size = 0
    for file in files:
        data = file.read()
        part.append((file.name_in_a_job, data))
        size += len(data)
        if len(part) >= _PART_FILES or size >= _PART_BYTES:
            yield part
            part = []
            size = 0
    if part:
        yield part


def _submit(session: Session, detector: str, alpha: float, part: _Part) -> Steps[tuple[Job, bool]]:
    """The job of a part, and whether the server had it already. One that failed or was cancelled is made anew."""
    digest = hashlib.sha256(f"{detector} {alpha}".encode())
    for name, data in part:
        digest.update(f"{name} {len(data)} ".encode() + data)
    attempt = 0
    while True:
        key = f"{digest.hexdigest()}-{attempt}"
        known = yield from operations.jobs(session, idempotency_key=key)
        if not known:
            job = yield from _post(session, detector, alpha, key, part)
            return job, False
        if known[0].status not in ("failed", "cancelled"):
            return known[0], True
        attempt += 1


def _post(session: Session, detector: str, alpha: float, key: str, part: _Part) -> Steps[Job]:
    route = f"/v1/detectors/{detector}/jobs"
    form = [("files", file) for file in part]
    return operations.start_job(session, route, {"alpha": alpha}, key, form, outwait_backlog=True)


def _collect(session: Session, job: Job) -> Steps[None]:
    yield from operations.wait(session, job, progress=_progress_logger())
    results = yield from operations.results(session, job)
    yield from results


def _progress_logger() -> Callable[[Job], None]:
    reported = time.monotonic()

    def report(job: Job) -> None:
        nonlocal reported
        if time.monotonic() - reported > _REPORT_SECONDS:
            reported = time.monotonic()
            log.info("job %s is %s: %d of %d", job.id, job.status, job.progress.done, job.progress.total)

    return report
