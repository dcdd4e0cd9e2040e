"""Any number of images as a series of jobs.

A part's idempotency key is a hash of its content. So a second run finds the jobs of the first, and keeps no state.
"""

import hashlib
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import count

from oodflow_client import operations
from oodflow_client.answers import Job
from oodflow_client.errors import ProblemError
from oodflow_client.files import Images, files_of
from oodflow_client.session import Session, Steps, log

_PART_FILES, _PART_BYTES = 2000, 64 * 2**20
_JOBS_AHEAD = 4
_BACKLOG_PAUSE_SECONDS, _REPORT_SECONDS = 5.0, 10

_Part = list[tuple[str, bytes]]


def batch(session: Session, detector: str, images: Images, *, alpha: float | None = None) -> Steps[None]:
    """Hands on each result. All are of the version that was current at the start."""
    found = yield from operations.detector(session, detector)
    pinned, submitted, resumed = f"{found.name}@{found.version}", deque[Job](), False
    refusal: ProblemError | None = None
    for part in _parts(images):
        try:
            job, known = yield from _submit(session, pinned, found.alpha if alpha is None else alpha, part)
        except ProblemError as problem:
            # A stretch of a folder may hold only labels. Any other cause refuses every part, and is raised below.
            if problem.status != 422 or not all("/" in name for name, _ in part):
                raise
            refusal = problem
            continue
        if known and not resumed:
            resumed = True
            log.info("Resuming: the server already has some of these images.")
        submitted.append(job)
        if len(submitted) >= _JOBS_AHEAD:
            yield from _collect(session, submitted.popleft())
    if refusal and not submitted:
        raise refusal
    for job in submitted:
        yield from _collect(session, job)


def _parts(images: Images) -> Iterator[_Part]:
    part, size = _Part(), 0
    for file in files_of(images):
        part.append((file.name_in_a_job, file.read()))
        if len(part) >= _PART_FILES or (size := size + len(part[-1][1])) >= _PART_BYTES:
            yield part
            part, size = [], 0
    if part:
        yield part


def _submit(session: Session, detector: str, alpha: float, part: _Part) -> Steps[tuple[Job, bool]]:
    """Also tells whether the server had the job already."""
    digest = hashlib.sha256(f"{detector} {alpha}".encode())
    for name, data in part:
        digest.update(f"{name} {len(data)} ".encode() + data)
    attempts = count()
    while True:
        key = f"{digest.hexdigest()}-{next(attempts)}"
        try:
            job = yield from _post(session, detector, alpha, key, [])  # a known key is answered without a body
        except ProblemError as problem:
            if problem.status != 422:
                raise
            return (yield from _post(session, detector, alpha, key, part)), False
        if job.status not in ("failed", "cancelled"):
            return job, True


def _post(session: Session, detector: str, alpha: float, key: str, part: _Part) -> Steps[Job]:
    form = [("files", file) for file in part]
    while True:
        try:
            return (yield from operations.start(session, f"/v1/detectors/{detector}/jobs", {"alpha": alpha}, key, form))
        except ProblemError as problem:
            if problem.status != 429:  # a backlog moves, however slowly
                raise
            yield float(problem.retry_after or _BACKLOG_PAUSE_SECONDS)


def _collect(session: Session, job: Job) -> Steps[None]:
    yield from operations.wait(session, job, progress=_reporting())
    results = yield from operations.results(session, job)
    yield from results


def _reporting() -> Callable[[Job], None]:
    reported = time.monotonic()

    def report(job: Job) -> None:
        nonlocal reported
        if time.monotonic() - reported > _REPORT_SECONDS:
            reported = time.monotonic()
            log.info("job %s is %s: %d of %d", job.id, job.status, job.progress.done, job.progress.total)

    return report
