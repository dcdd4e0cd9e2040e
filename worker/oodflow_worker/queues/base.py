"""What a front end needs from a queue."""

from collections.abc import Callable
from typing import Protocol

from oodflow.errors import UnavailableError
from oodflow_worker.messages import JobTask
from oodflow_worker.settings import Lane

POLL_SECONDS = 0.25
"""How soon a task that nobody waits for is noticed."""


class TaskQueue(Protocol):
    """Every method may be called from any thread, and raises `UnavailableError` if the queue cannot be reached."""

    def ask(self, message: bytes, timeout: float, wanted: Callable[[], bool]) -> bytes | None:
        """Have a live task done, and wait for its reply. One no longer wanted is dropped, unless it has begun."""

    def offer(self, task: JobTask, urgent: bool) -> None:
        """Queue a bulk task, at the front if it is urgent. It may be lost."""

    def pending(self, keys: list[str], /) -> set[str]:
        """Those of these bulk tasks that are queued, or running on a worker that is alive."""

    def depth(self, lane: Lane) -> int: ...

    def workers(self, lane: Lane) -> int:
        """How many are able to work."""

    def drain(self) -> None:
        """Begin no more bulk tasks in this process."""

    def close(self, deadline: float) -> None:
        """Tasks in this process may run until then, by `time.monotonic`."""


def timed_out(seconds: float) -> UnavailableError:
    return UnavailableError(
        f"no worker answered within {seconds:.3g} s (?timeout=, or OODFLOW_REQUEST_SECONDS): try again, or add workers"
    )
