"""What a front end needs from a queue."""

from typing import Protocol

from oodflow.errors import UnavailableError
from oodflow_worker.messages import JobTask
from oodflow_worker.settings import Lane


class TaskQueue(Protocol):
    """Every method may be called from any thread, and raises `UnavailableError` if the queue cannot be reached."""

    def ask(self, message: bytes, timeout: float) -> bytes:
        """Have a live task done, and wait for its reply."""

    def offer(self, task: JobTask, urgent: bool) -> None:
        """Queue a bulk task, at the front if it is urgent. It may be lost."""

    def pending(self, keys: list[str], /) -> set[str]:
        """Those of these bulk tasks that are queued, or running on a worker that is alive."""

    def depth(self, lane: Lane) -> int: ...

    def workers(self, lane: Lane) -> int:
        """How many are able to work."""

    def close(self) -> None: ...


def timed_out(seconds: float) -> UnavailableError:
    return UnavailableError(
        f"no worker answered within {seconds:g} s (OODFLOW_REQUEST_SECONDS): try again, or add workers"
    )
