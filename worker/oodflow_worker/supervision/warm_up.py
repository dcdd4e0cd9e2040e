"""Having a worker's live child load each current version before any request asks for it."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue

from oodflow.errors import OodflowError
from oodflow.store import Store
from oodflow_worker.messages import WARM_UP_POLL_SECONDS, WARM_UP_TIMEOUT, WarmUp, pack
from oodflow_worker.supervision.supervisor import Crash, Stopped, Supervisor

_LEAST_PAUSE = 1
_PAUSES_A_LOOK = 50
"""A store that is slow to list, such as a bucket, is looked at less often."""

log = logging.getLogger(__name__)


class Warmer:
    """Each version is tried once, so one that kills the child cannot do so over and over."""

    def __init__(self, store: str) -> None:
        self._store = Store(store)
        self._tried = set[str]()
        self._announced = SimpleQueue[tuple[str, threading.Event]]()
        self._begun = False
        self._caught_up = threading.Event()

    def begin(self, live: Supervisor) -> None:
        """The first call waits for the versions that are current now."""
        if not self._begun:
            self._begun = True
            threading.Thread(target=self._follow, args=[live], daemon=True).start()
            self._caught_up.wait(WARM_UP_TIMEOUT)

    def announce(self, staged: str) -> None:
        """Wait until a version that is about to be published is warm, if this worker has a live lane."""
        if self._begun:
            warm = threading.Event()
            self._announced.put((staged, warm))
            warm.wait(WARM_UP_TIMEOUT)

    def _follow(self, live: Supervisor) -> None:
        with suppress(Stopped):
            while True:
                started = time.monotonic()
                new = []
                with suppress(OodflowError, OSError):
                    new = sorted(self._newly_current(), reverse=True)
                pause = max(_LEAST_PAUSE, 0 if new else _PAUSES_A_LOOK * (time.monotonic() - started))
                for _, detector in new:
                    if not self._warm(live, WarmUp(detector=detector)):  # an older one must not push out a newer one
                        break
                self._caught_up.set()
                with suppress(Empty):
                    detector, warm = self._announced.get(timeout=pause)
                    self._warm(live, WarmUp(detector=detector, staged=True))
                    warm.set()

    def _newly_current(self) -> Iterator[tuple[float, str]]:
        """The versions that have become current since the last call, each after the time when it was made."""
        current = {f"{name}@{version}" for name, version in self._store.current_versions().items()}
        new = current - self._tried
        self._tried = current
        for detector in new:
            with suppress(OodflowError):
                yield self._store.open(detector).record.manifest.created.timestamp(), detector

    def _warm(self, live: Supervisor, task: WarmUp) -> bool:
        """Have the child load a version, and tell whether it has room for another."""
        deadline = time.monotonic() + WARM_UP_TIMEOUT
        try:
            reply = live.call(pack(task)).checked()
            while reply.loading and time.monotonic() < deadline:
                time.sleep(WARM_UP_POLL_SECONDS)
                reply = live.call(pack(task)).checked()
        except Stopped:
            raise
        except (OodflowError, Crash) as error:
            log.warning("%s could not be loaded ahead of its requests: %s", task.detector, error)
            return True
        log.info("%s is %s", task.detector, "still loading" if reply.loading else "loaded")
        return not reply.cache_full
