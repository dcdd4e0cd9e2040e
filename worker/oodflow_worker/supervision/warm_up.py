"""Having a worker's live child load each current version before any request asks for it."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue

from oodflow.errors import OodflowError
from oodflow.runtimes import resource_limits
from oodflow.store import Store
from oodflow_worker.messages import WARM_UP_POLL_SECONDS, WARM_UP_TIMEOUT, WarmUp, pack
from oodflow_worker.supervision.supervisor import Crash, Stopped, Supervisor

_MOST_LOADED, _BYTES_A_DETECTOR = 8, 2**30
_LEAST_PAUSE, _PAUSES_A_LOOK = 1, 50
"""A store that is slow to list, such as a bucket, is looked at less often."""

log = logging.getLogger(__name__)


def most_loaded() -> int:
    return max(1, min(_MOST_LOADED, resource_limits.memory_bytes() // _BYTES_A_DETECTOR))


class Warmer:
    """Each version is tried once, so one that kills the child cannot do so over and over."""

    def __init__(self, store: str) -> None:
        self._store, self._tried = Store(store), set[str]()
        self._announced = SimpleQueue[tuple[str, threading.Event]]()
        self._begun, self._caught_up = False, threading.Event()

    def begin(self, live: Supervisor) -> None:
        """The first call waits for the versions that are current now."""
        if not self._begun:
            self._begun = True
            threading.Thread(target=self._follow, args=[live], daemon=True).start()
            self._caught_up.wait(WARM_UP_TIMEOUT)

    def announce(self, staged: str) -> None:
        """Wait until a version that is about to be published is warm, if this worker has a live lane."""
        if self._begun:
            self._announced.put((staged, warm := threading.Event()))
            warm.wait(WARM_UP_TIMEOUT)

    def _follow(self, live: Supervisor) -> None:
        with suppress(Stopped):
            while True:
                started, new = time.monotonic(), []
                with suppress(OodflowError, OSError):
                    new = sorted(self._newly_current())[-most_loaded() :]
                pause = max(_LEAST_PAUSE, 0 if new else _PAUSES_A_LOOK * (time.monotonic() - started))
                for _, detector in new:
                    self._warm(live, WarmUp(detector=detector))
                self._caught_up.set()
                with suppress(Empty):
                    detector, warm = self._announced.get(timeout=pause)
                    self._warm(live, WarmUp(detector=detector, staged=True))
                    warm.set()

    def _newly_current(self) -> Iterator[tuple[float, str]]:
        """Each with the time when it was made."""
        current = {f"{name}@{version}" for name, version in self._store.current_versions().items()}
        new, self._tried = current - self._tried, current
        for detector in new:
            with suppress(OodflowError):
                yield self._store.open(detector).record.manifest.created.timestamp(), detector

    def _warm(self, live: Supervisor, task: WarmUp) -> None:
        deadline = time.monotonic() + WARM_UP_TIMEOUT
        try:
            while (loading := live.call(pack(task)).checked().loading) and time.monotonic() < deadline:
                time.sleep(WARM_UP_POLL_SECONDS)
        except Stopped:
            raise
        except (OodflowError, Crash) as error:
            log.warning("%s could not be loaded ahead of its requests: %s", task.detector, error)
        else:
            log.info("%s is %s", task.detector, "still loading" if loading else "loaded")
