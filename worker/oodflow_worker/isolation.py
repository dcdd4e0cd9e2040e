"""Scoring so that an image which kills the child costs only its own result."""

from collections.abc import Callable

from oodflow.errors import UnavailableError
from oodflow_worker import metrics
from oodflow_worker.messages import Entry, Scoring, Upload
from oodflow_worker.supervisor import Crash, Supervisor

_TRIES_ALONE = 2


def score(supervisor: Supervisor, task: Scoring, uploads: list[Upload]) -> list[Entry]:
    """Try all the images together, and after a crash each alone."""

    def attempt(images: list[Upload]) -> list[Entry]:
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
    return [_alone(attempt, upload) for upload in uploads]


def _alone(attempt: Callable[[list[Upload]], list[Entry]], upload: Upload) -> Entry:
    for _ in range(_TRIES_ALONE):
        try:
            return attempt([upload])[0]
        except Crash as crash:
            cause = str(crash)
    return Entry.failed(upload.name, f"the worker {cause} on this image, each of {_TRIES_ALONE + 1} times")
