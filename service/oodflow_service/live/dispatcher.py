"""Score requests on their way to a worker. Those that wait together travel as one task."""

import asyncio
import math
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby

from starlette.requests import ClientDisconnect

from oodflow.errors import UnavailableError
from oodflow.inputs.limits import MEGABYTE
from oodflow_service.live.backlog import Backlog, BatchKey, Request, Waiting
from oodflow_service.problems import BusyError
from oodflow_service.settings import ServiceSettings
from oodflow_worker.messages import Entry, Reply, Scoring, Upload
from oodflow_worker.queues.base import TaskQueue, timed_out

_MOST_TASKS = 64
_MOST_PLACES_A_SOURCE = 0.75
_BURST_SECONDS = 0.25
_BURST_WAITS = 4
"""Cameras on one trigger are no overload. So soon after an idle moment, a request may wait this many times as long."""
_OVERDUE_SECONDS = 3
_OVERDUE_PACES = 4
_MOST_OVERHEAD = 3
"""A task that took more than so many times its work has waited for a load or a restart, which the next will not."""


class LiveScorer:
    """Keeps one task in flight for each worker, so an idle service adds no wait and a busy one forms batches."""

    def __init__(self, queue: TaskQueue, settings: ServiceSettings) -> None:
        self._queue = queue
        self._settings = settings
        self._threads = ThreadPoolExecutor(_MOST_TASKS)
        self._backlog = Backlog()
        self._expected_ends: dict[int, float] = {}
        self._lock = threading.RLock()
        self._idle_at = -math.inf
        self._feeders = 0
        self._workers = 1
        self._requests = self._held_bytes = 0

    @property
    def waiting(self) -> int:
        with self._lock:
            return len(self._backlog)

    @property
    def wait_seconds(self) -> float:
        """The seconds until all that waits now has been taken."""
        with self._lock:
            return self._until_taken(self._backlog.seconds())

    @contextmanager
    def admitted(self) -> Iterator[Callable[[int], None]]:
        """Hold a place in the backlog. The caller reports its bytes as they arrive."""
        settings = self._settings
        own_bytes = 0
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

    def require_time(self, batch_key: BatchKey, source: str | None, timeout: float | None) -> None:
        """Refuse a request that would wait too long: longer than the usual limit, or than its caller says it will."""
        with self._lock:
            wait = self._until_taken(self._backlog.seconds_ahead(batch_key, source))
            own = self._backlog.requests_of(source)
        if own >= _MOST_PLACES_A_SOURCE * self._settings.max_waiting_requests:
            raise BusyError(f"{own} requests of this source are waiting (OODFLOW_MAX_WAITING_REQUESTS)")
        now = time.monotonic()
        if not self._feeders:
            self._idle_at = now
        most = self._settings.max_wait_seconds * (_BURST_WAITS if now - self._idle_at < _BURST_SECONDS else 1)
        if timeout:
            most = max(0, timeout - self._backlog.pace.of(batch_key))
        if wait > most:
            limit = "?timeout=" if timeout else "OODFLOW_MAX_WAIT_SECONDS; a patient caller can send ?timeout="
            raise BusyError(f"the wait would be {wait:.1f} s, over {most:.3g} s ({limit})", wait - most)

    async def score(self, request: Request, uploads: list[Upload], leaving: Awaitable[None]) -> list[Entry]:
        """`leaving` ends if the caller hangs up."""
        own = [Waiting(request, upload) for upload in uploads]
        seconds = request.deadline - time.monotonic()
        with self._lock:
            self._backlog.add(own)
        self._dispatch()
        watch = asyncio.ensure_future(leaving)
        watch.add_done_callback(lambda _: _deliver(own, ClientDisconnect()))
        try:
            async with asyncio.timeout(seconds):
                return [await each.entry for each in own]
        except TimeoutError:
            raise timed_out(seconds) from None
        finally:
            watch.cancel()
            for each in own:
                if not each.entry.cancel() and not each.entry.cancelled():
                    each.entry.exception()  # or asyncio would log it for each image
            with self._lock:
                self._backlog.remove(request)

    async def follow_workers(self) -> None:
        while True:
            try:
                self._workers = await asyncio.to_thread(self._queue.workers, "live")
            except UnavailableError:
                self._workers = 0
            self._dispatch()
            await asyncio.sleep(0.5)

    def _until_taken(self, seconds_ahead: float) -> float:
        in_hand = sum(max(0, end - time.monotonic()) for end in self._expected_ends.values())
        return (seconds_ahead + in_hand) / max(1, self._workers) if self._feeders >= self._most_feeders else 0

    def _dispatch(self) -> None:
        with self._lock:
            if self._feeders < self._most_feeders and len(self._backlog):
                self._feeders += 1
                self._threads.submit(self._feed)

    @property
    def _most_feeders(self) -> int:
        """With no worker, every waiting request should learn so at once, not in turn."""
        return min(self._workers or _MOST_TASKS, _MOST_TASKS)

    def _feed(self) -> None:
        """In a thread, so that a worker gets its next task while the event loop is busy with the last one's answers."""
        for task in iter(self._next_task, []):
            self._dispatch()
            outcome: list[Entry] | Exception | None
            try:
                outcome = self._ask(task)
            except Exception as error:
                outcome = error
            if outcome:
                task[0].entry.get_loop().call_soon_threadsafe(_deliver, task, outcome)

    def _next_task(self) -> list[Waiting]:
        """A feeder's next task. If there is none, the feeder has ended."""
        # A share for each worker and one for the front end: if all travelled together, each would wait for the other.
        most_requests = max(1, math.ceil(self._requests / (self._workers + 1)))
        with self._lock:
            self._expected_ends.pop(threading.get_ident(), None)
            task = self._backlog.take(most_requests) if self._feeders <= self._most_feeders else []
            if task:
                expected = len(task) * self._backlog.pace.of(task[0].request.batch_key)
                self._expected_ends[threading.get_ident()] = time.monotonic() + expected
            else:
                self._feeders -= 1
        return task

    def _ask(self, task: list[Waiting]) -> list[Entry] | None:
        requests = list(dict.fromkeys(each.request for each in task))
        started = time.monotonic()
        batch_key = requests[0].batch_key
        seconds = max(0.001, max(each.deadline for each in requests) - started)
        expected = len(task) * self._backlog.pace.of(batch_key)
        overdue = _OVERDUE_SECONDS + _OVERDUE_PACES * expected if expected else math.inf
        header = Scoring(
            detector=batch_key.detector,
            key=batch_key.version_key,
            alpha=batch_key.alpha,
            explain=batch_key.explain,
            preview=batch_key.preview,
            thumbnails=self._settings.gallery_size > 0,
            samples=True,
            seconds=seconds,
            overdue_seconds=min(overdue, self._settings.stall_seconds),
            shared=len(requests) > 1,
            request_ids=[each.id for each in requests],
        )
        message = header.packed([each.upload for each in task])
        answer = self._queue.ask(message, seconds, lambda: not all(each.entry.done() for each in task))
        if not answer:
            return None
        reply = Reply.model_validate_json(answer).checked()
        scored = sum("error" not in entry.result for entry in reply.entries)
        with self._lock:
            if reply.send_apart:
                self._send_apart(task)
            elif scored and reply.work_seconds:
                self._backlog.pace.learn(
                    batch_key, scored, min(time.monotonic() - started, _MOST_OVERHEAD * reply.work_seconds)
                )
        return reply.entries

    def _send_apart(self, task: list[Waiting]) -> None:
        for request, images in groupby(task, lambda each: each.request):
            wanted = [each for each in images if not each.entry.done()]
            if wanted:
                request.alone = True
                self._backlog.add(wanted, first=True)


def _deliver(task: list[Waiting], outcome: list[Entry] | Exception) -> None:
    for index, each in enumerate(task):
        if each.entry.done():
            continue
        if isinstance(outcome, Exception):
            each.entry.set_exception(outcome)
        else:
            each.entry.set_result(outcome[index])
