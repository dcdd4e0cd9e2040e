"""Taking live results off the request's path: they wait in memory, and a thread writes them in batches."""

import logging
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from prometheus_client import Counter

from oodflow.errors import UnavailableError
from oodflow.inputs.limits import MEGABYTE
from oodflow.store import Opened
from oodflow_service.history import times
from oodflow_worker.logs import RateLimitedLog
from oodflow_worker.messages import Entry

_PAUSE_SECONDS = 0.3
"""Between batches. With the time to write one, it must stay under the second that the manual promises."""
_BATCH_RESULTS = 2000
_MOST_ORIGINAL_BYTES = 256 * MEGABYTE
_FLUSH_SECONDS = 10

_LOST = Counter("oodflow_history_lost_results", "Live results that could not be written to the history.")

log = logging.getLogger(__name__)


@dataclass
class Answered:
    """A score request that has got its results."""

    opened: Opened
    alpha: float
    source: str | None
    request_id: str
    entries: list[Entry]
    originals: dict[int, bytes] = field(default_factory=dict)
    """The files that the gallery may keep, by their place in `entries`."""
    scored_at: float = field(default_factory=times.now)

    @property
    def original_bytes(self) -> int:
        return sum(map(len, self.originals.values()))


@dataclass
class Gap:
    """A time whose results were not all written."""

    started_at: float
    ended_at: float
    results: int


@dataclass
class Batch:
    """What one transaction writes. It keeps its id when it is tried again, so that it is written only once."""

    requests: list[Answered]
    gaps: list[Gap]
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class Recorder:
    """Never makes a request wait. Beyond `capacity` unwritten results, new ones are counted as a gap."""

    def __init__(self, write: Callable[[Batch], None], capacity: int) -> None:
        self._write = write
        self._capacity = capacity
        self._changed = threading.Condition()
        self._hurry = threading.Event()
        self._waiting: deque[Answered] = deque()
        self._gap: Gap | None = None
        self._batch: Batch | None = None
        self._added = 0
        self._done = 0
        self._original_bytes = 0
        self._failing = False
        self._closed = False
        self._limited_log = RateLimitedLog(log)

    @property
    def unwritten(self) -> int:
        return self._added - self._done

    @property
    def delay_seconds(self) -> float:
        """The age of the oldest unwritten result."""
        with self._changed:
            requests = self._batch.requests if self._batch and self._batch.requests else self._waiting
            return max(0, times.now() - requests[0].scored_at) if requests else 0

    def start(self) -> None:
        threading.Thread(target=self._keep_writing, name="history", daemon=True).start()

    def add(self, answered: Answered) -> None:
        with self._changed:
            if self.unwritten >= self._capacity:
                self._limited_log.warning(
                    "the history has a gap: too many results wait (OODFLOW_MAX_UNWRITTEN_RESULTS)"
                )
                self._lose(answered)
                return
            if self._original_bytes > _MOST_ORIGINAL_BYTES:
                answered.originals = {}
            self._original_bytes += answered.original_bytes
            self._added += len(answered.entries)
            self._waiting.append(answered)

    def flush(self, seconds: float = _FLUSH_SECONDS) -> bool:
        """Wait until what has been added is written, and tell whether it is. It gives up at once in an outage."""
        with self._changed:
            wanted = self._added
            if self._done < wanted and self.delay_seconds < _FLUSH_SECONDS:
                self._hurry.set()
                self._changed.wait_for(lambda: self._done >= wanted or self._failing, seconds)
            return self._done >= wanted

    def close(self, seconds: float) -> None:
        self._hurry.set()
        with self._changed:
            if not self._changed.wait_for(lambda: not (self._batch or self._waiting or self._gap), seconds):
                lost = self.unwritten + (self._gap.results if self._gap else 0)
                log.error("%d results were not written to the history before the stop", lost)
            self._closed = True

    def _keep_writing(self) -> None:
        while not self._closed:
            started = time.monotonic()
            self._hurry.clear()
            batch = self._next_batch()
            if batch:
                self._try(batch)
            if self._failing:
                time.sleep(_PAUSE_SECONDS)
            elif self.unwritten < _BATCH_RESULTS:
                self._hurry.wait(started + _PAUSE_SECONDS - time.monotonic())

    def _next_batch(self) -> Batch | None:
        with self._changed:
            if self._batch is None and (self._waiting or self._gap):
                self._batch = Batch([], [self._gap] if self._gap else [])
                self._gap = None
                count = 0
                while self._waiting and count < _BATCH_RESULTS:
                    count += len(self._waiting[0].entries)
                    self._batch.requests.append(self._waiting.popleft())
            return self._batch

    def _try(self, batch: Batch) -> None:
        lost = []
        try:
            self._write(batch)
        except UnavailableError as error:
            self._limited_log.warning(f"results wait in memory: {error}")
            with self._changed:
                self._failing = True
                self._changed.notify_all()
            return
        except Exception:  # trying again would hold up all later results for ever
            log.exception("a batch of results could not be written to the history")
            lost = batch.requests
        with self._changed:
            for answered in lost:
                self._lose(answered)
            self._done += sum(len(each.entries) for each in batch.requests)
            self._original_bytes -= sum(each.original_bytes for each in batch.requests)
            self._batch = None
            self._failing = False
            self._changed.notify_all()

    def _lose(self, answered: Answered) -> None:
        _LOST.inc(len(answered.entries))
        self._gap = self._gap or Gap(answered.scored_at, answered.scored_at, 0)
        self._gap.started_at = min(self._gap.started_at, answered.scored_at)
        self._gap.ended_at = max(self._gap.ended_at, answered.scored_at)
        self._gap.results += len(answered.entries)
