"""Scoring so that an image which kills the child costs only its own result."""

import math
import time
from collections.abc import Callable

from oodflow.errors import OutOfMemoryError, UnavailableError
from oodflow_worker import metrics
from oodflow_worker.messages import Entry, Reply, Scoring, Upload
from oodflow_worker.supervision.supervisor import Crash, Hang, MemoryCrash, Supervisor

_TRIES_ALONE = {"live": 1, "bulk": 2}
"""A caller waits for a live one."""


def score(supervisor: Supervisor, task: Scoring, uploads: list[Upload]) -> Reply:
    """Try all the images together, and after a crash each alone."""

    deadline = time.monotonic() + (task.seconds or math.inf)

    def attempt(images: list[Upload], timeout: float | None = None) -> Reply:
        if time.monotonic() > deadline:
            raise UnavailableError("images that hang the worker used up the request's time")
        try:
            reply = supervisor.call(task.packed(images), timeout=timeout or 0).checked()
        except OutOfMemoryError as error:
            raise MemoryCrash from error
        metrics.observe_task(supervisor.lane, reply)
        return reply

    try:
        return attempt(uploads, task.overdue_seconds if task.shared else None)
    except Crash as crash:
        if task.shared and isinstance(crash, Hang):
            return Reply(send_apart=True)
    try:
        attempt([])
    except Crash as crash:
        raise UnavailableError(f"the worker {crash} while loading {task.detector}; its log has the cause") from crash
    return Reply(entries=[_alone(attempt, upload, _TRIES_ALONE[supervisor.lane]) for upload in uploads])


def _alone(attempt: Callable[[list[Upload]], Reply], upload: Upload, tries: int) -> Entry:
    for _ in range(tries):
        try:
            return attempt([upload]).entries[0]
        except Crash as crash:
            last = crash
    if isinstance(last, MemoryCrash):
        return Entry.failed(upload.name, f"the worker {last}. The image may be sound: allow the worker more", True)
    return Entry.failed(upload.name, f"the worker {last} on this image, each of {tries + 1} times")
