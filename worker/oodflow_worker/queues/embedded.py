"""The queue of `oodflow serve` without Redis: a thread and a child process for each lane."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

from oodflow.errors import OodflowError, UnavailableError
from oodflow_worker.messages import JobTask
from oodflow_worker.queues.base import POLL_SECONDS, timed_out
from oodflow_worker.settings import LANES, Lane, TaskSettings
from oodflow_worker.supervision.runner import Runner, finish
from oodflow_worker.supervision.warm_up import Warmer

_LOOK_SECONDS = 1
_RETRY_SECONDS = 5

log = logging.getLogger(__name__)


class _Task(NamedTuple):
    key: str
    message: bytes
    reply: Future[bytes]


class EmbeddedQueue:
    def __init__(self, settings: TaskSettings) -> None:
        warmer = Warmer(settings.store)
        self._lanes = {lane: _Lane(settings, lane, warmer) for lane in LANES}

    def ask(self, message: bytes, timeout: float, wanted: Callable[[], bool]) -> bytes | None:
        task = _Task("", message, Future())
        deadline = time.monotonic() + timeout
        self._lanes["live"].put(task, urgent=False)
        while time.monotonic() < deadline:
            with suppress(TimeoutError):
                return task.reply.result(POLL_SECONDS)
            if not wanted() and task.reply.cancel():
                return None
            self._lanes["live"].require_running()
        task.reply.cancel()
        raise timed_out(timeout)

    def offer(self, task: JobTask, urgent: bool) -> None:
        self._lanes["bulk"].put(_Task(task.key, task.model_dump_json().encode(), Future()), urgent)

    def pending(self, keys: list[str], /) -> set[str]:
        return self._lanes["bulk"].keys() & set(keys)

    def depth(self, lane: Lane) -> int:
        return len(self._lanes[lane].waiting)

    def workers(self, lane: Lane) -> int:
        return len(self._lanes[lane].able)

    def drain(self) -> None:
        self._lanes["bulk"].stop_taking()

    def close(self, deadline: float) -> None:
        lanes = self._lanes.values()
        for lane in lanes:
            lane.stop_taking()
        finish([t for lane in lanes for t in lane.threads], [r for lane in lanes for r in lane.runners], deadline)


class _Lane:
    def __init__(self, settings: TaskSettings, lane: Lane, warmer: Warmer) -> None:
        self.waiting: deque[_Task] = deque()
        self.able: set[Runner] = set()
        self._running = ""
        self._closing = threading.Event()
        self._changed = threading.Condition()
        self.runners = Runner.with_standbys(settings, lane, self._closing, warmer)
        self.threads = [threading.Thread(target=self._work, args=[runner], daemon=True) for runner in self.runners]
        for thread in self.threads:
            thread.start()

    def put(self, task: _Task, urgent: bool) -> None:
        with self._changed:
            self.require_running()
            (self.waiting.appendleft if urgent else self.waiting.append)(task)
            self._changed.notify()

    def require_running(self) -> None:
        if self._closing.is_set():
            raise UnavailableError("the service is shutting down")

    def keys(self) -> set[str]:
        with self._changed:
            return {self._running, *(task.key for task in self.waiting)}

    def stop_taking(self) -> None:
        with self._changed:
            self._closing.set()
            self._changed.notify_all()

    def _work(self, runner: Runner) -> None:
        while not self._closing.is_set():
            if not self._is_ready(runner):
                continue
            with self._changed:
                self._running = ""
                self._changed.wait_for(lambda: self.waiting or self._closing.is_set(), _LOOK_SECONDS)
                if self._closing.is_set() or not self.waiting:
                    continue
                task = self.waiting.popleft()
                self._running = task.key
            if task.reply.set_running_or_notify_cancel():
                task.reply.set_result(runner.run(task.message))

    def _is_ready(self, runner: Runner) -> bool:
        """If it is not, this has waited a while."""
        try:
            if runner.prepare():
                self.able.add(runner)
                return True
            pause = POLL_SECONDS
        except OodflowError as error:
            log.error("%s", error)
            pause = _RETRY_SECONDS
        self.able.discard(runner)
        self._closing.wait(pause)
        return False
