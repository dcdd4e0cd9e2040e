"""Score requests on their way to a worker. Those that wait together travel as one task."""

import asyncio
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

from oodflow.errors import UnavailableError
from oodflow.images.limits import MEGABYTE
from oodflow_service.problems import BusyError
from oodflow_service.settings import ServiceSettings
from oodflow_worker import logs
from oodflow_worker.messages import Entry, Reply, Scoring, Upload
from oodflow_worker.queues.base import TaskQueue, timed_out

_TASK_IMAGES = 64
_TASK_BYTES = 32 * MEGABYTE
_MOST_TASKS = 64


@dataclass(frozen=True)
class Terms:
    """Images may share a task if they share these."""

    detector: str
    alpha: float
    explain: bool


@dataclass
class _Waiting:
    terms: Terms
    upload: Upload
    request: object
    request_id: str = field(default_factory=logs.request_id.get)
    entry: asyncio.Future[Entry] = field(default_factory=asyncio.Future)


class LiveScorer:
    """Keeps one task in flight for each worker, so an idle service adds no wait and a busy one forms batches."""

    def __init__(self, queue: TaskQueue, settings: ServiceSettings) -> None:
        self._queue = queue
        self._settings = settings
        self._threads = ThreadPoolExecutor(_MOST_TASKS)
        self._waiting: deque[_Waiting] = deque()
        self._lock = threading.Lock()
        self._feeders = 0
        self._workers = 1
        self._requests = self._held_bytes = 0

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @contextmanager
    def admitted(self) -> Iterator[Callable[[int], None]]:
        """Hold a place in the backlog. The caller reports its bytes as they arrive."""
        settings, own_bytes = self._settings, 0
        if self._requests >= settings.max_waiting_requests:
            raise BusyError(f"{self._requests} score requests are in progress (OODFLOW_MAX_WAITING_REQUESTS)")

        def hold(size: int) -> None:
            nonlocal own_bytes
            own_bytes += size
            self._held_bytes += size
            if self._held_bytes > 2 * settings.max_request_mb * MEGABYTE:
                raise BusyError("the images in progress take twice the size of one request (OODFLOW_MAX_REQUEST_MB)")

        self._requests += 1
        try:
            yield hold
        finally:
            self._requests -= 1
            self._held_bytes -= own_bytes

    async def score(self, terms: Terms, uploads: list[Upload]) -> list[Entry]:
        own = [_Waiting(terms, upload, asyncio.current_task()) for upload in uploads]
        with self._lock:
            self._waiting.extend(own)
        self._dispatch()
        try:
            async with asyncio.timeout(self._settings.request_seconds):
                return [await each.entry for each in own]
        except TimeoutError:
            raise timed_out(self._settings.request_seconds) from None
        finally:
            for each in own:
                if not each.entry.cancel() and not each.entry.cancelled():
                    each.entry.exception()  # or asyncio would log it for each image

    async def follow_workers(self) -> None:
        while True:
            try:
                self._workers = await asyncio.to_thread(self._queue.workers, "live")
            except UnavailableError:
                self._workers = 0
            self._dispatch()
            await asyncio.sleep(1)

    def _dispatch(self) -> None:
        with self._lock:
            if self._waiting and self._feeders < self._most_feeders:
                self._feeders += 1
                self._threads.submit(self._feed)

    @property
    def _most_feeders(self) -> int:
        """With no worker, every waiting request should learn so at once, not in turn."""
        return min(self._workers or _MOST_TASKS, _MOST_TASKS)

    def _feed(self) -> None:
        """In a thread, so that a worker gets its next task while the event loop is busy with the last one's answers."""
        while batch := self._next_batch():
            self._dispatch()
            outcome: list[Entry] | Exception
            try:
                outcome = self._ask(batch)
            except Exception as error:
                outcome = error
            batch[0].entry.get_loop().call_soon_threadsafe(_deliver, batch, outcome)

    def _next_batch(self) -> list[_Waiting]:
        """A feeder that gets none has ended."""
        # A share for each worker and one for the front end: if all travelled together, each would wait for the other.
        most_requests = math.ceil(self._requests / (self._workers + 1))
        batch: list[_Waiting] = []
        others, requests, size = [], set[object](), 0
        with self._lock:
            while self._waiting and self._feeders <= self._most_feeders:
                full = len(requests) >= max(1, most_requests) and self._waiting[0].request not in requests
                if full or len(batch) == _TASK_IMAGES or size >= _TASK_BYTES:
                    break
                each = self._waiting.popleft()
                if each.entry.done():
                    continue
                if batch and each.terms != batch[0].terms:
                    others.append(each)
                else:
                    batch.append(each)
                    requests.add(each.request)
                    size += len(each.upload.data)
            self._waiting.extendleft(reversed(others))
            self._feeders -= not batch
        return batch

    def _ask(self, batch: list[_Waiting]) -> list[Entry]:
        terms = batch[0].terms
        task = Scoring(
            detector=terms.detector,
            alpha=terms.alpha,
            explain=terms.explain,
            thumbnails=self._settings.gallery_size > 0,
            seconds=self._settings.request_seconds,
            request_ids=list(dict.fromkeys(each.request_id for each in batch)),
        )
        reply = self._queue.ask(task.packed([each.upload for each in batch]), self._settings.request_seconds)
        return Reply.model_validate_json(reply).checked().entries


def _deliver(batch: list[_Waiting], outcome: list[Entry] | Exception) -> None:
    for index, each in enumerate(batch):
        if each.entry.done():
            continue
        if isinstance(outcome, Exception):
            each.entry.set_exception(outcome)
        else:
            each.entry.set_result(outcome[index])
