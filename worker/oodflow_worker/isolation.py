"""Scoring so that an image which kills the child costs only its own result."""

import math
import time
from collections.abc import Callable

from oodflow.errors import UnavailableError
from oodflow_worker import metrics
from oodflow_worker.messages import Entry, Scoring, Upload
from oodflow_worker.supervisor import Crash, Supervisor

_TRIES_ALONE = {"live": 1, "bulk": 2}
"""Other requests wait behind a live one."""


def score(supervisor: Supervisor, task: Scoring, uploads: list[Upload]) -> list[Entry]:
    """Try all the images together, and after a crash each alone."""

    deadline = time.monotonic() + (task.seconds or math.inf)

    def attempt(images: list[Upload]) -> list[Entry]:
        if time.monotonic() > deadline:
            raise UnavailableError("images that hang the worker used up the request's time")
        reply = supervisor.call(task.packed(images)).checked()
        metrics.observe_task(supervisor.lane, reply)
        return reply.entries

    try:
        return attempt(uploads)
    except Crash:
        pass
    try:
        attempt([])
    except Crash as crash:
        raise UnavailableError(f"the worker {crash} while loading {task.detector}; its log has the cause") from crash
    return [_alone(attempt, upload, _TRIES_ALONE[supervisor.lane]) for upload in uploads]


def _alone(attempt: Callable[[list[Upload]], list[Entry]], upload: Upload, tries: int) -> Entry:
    for _ in range(tries):
        try:
            return attempt([upload])[0]
        except Crash as crash:
            cause = str(crash)
    return Entry.failed(upload.name, f"the worker {cause} on this image, each of {tries + 1} times")
