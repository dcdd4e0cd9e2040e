"""The queue of `oodflow serve` without Redis: a thread and a child process for each lane."""

import logging
import threading
import time
from collections import deque
from concurrent.futures import Future
from typing import NamedTuple

from oodflow.errors import OodflowError, UnavailableError
from oodflow_worker.messages import JobTask
from oodflow_worker.queues.base import timed_out
from oodflow_worker.runner import Runner
from oodflow_worker.settings import LANES, Lane, TaskSettings

_RETRY_SECONDS = 5

log = logging.getLogger(__name__)


class _Task(NamedTuple):
    key: str
    message: bytes
    reply: Future[bytes]


class EmbeddedQueue:
    def __init__(self, settings: TaskSettings) -> None:
        self._drain_seconds = settings.drain_seconds
        self._lanes = {lane: _Lane(Runner(settings, lane)) for lane in LANES}

    def ask(self, message: bytes, timeout: float) -> bytes:
        lane, task = self._lanes["live"], _Task("", message, Future())
        lane.put(task, urgent=False)
        try:
            return task.reply.result(timeout)
        except TimeoutError:
            task.reply.cancel()
            raise timed_out(timeout) from None

    def offer(self, task: JobTask, urgent: bool) -> None:
        self._lanes["bulk"].put(_Task(task.key, task.model_dump_json().encode(), Future()), urgent)

    def pending(self, keys: list[str], /) -> set[str]:
        return self._lanes["bulk"].keys() & set(keys)

    def depth(self, lane: Lane) -> int:
        return len(self._lanes[lane].waiting)

    def workers(self, lane: Lane) -> int:
        return int(self._lanes[lane].able)

    def close(self) -> None:
        deadline = time.monotonic() + self._drain_seconds
        for lane in self._lanes.values():
            lane.stop_taking()
        for lane in self._lanes.values():
            lane.join(deadline)


class _Lane:
    def __init__(self, runner: Runner) -> None:
        self.waiting: deque[_Task] = deque()
        self.able = False
        self._runner = runner
        self._running = ""
        self._closing = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def put(self, task: _Task, urgent: bool) -> None:
        with self._changed:
            if self._closing:
                raise UnavailableError("the service is shutting down")
            (self.waiting.appendleft if urgent else self.waiting.append)(task)
            self._changed.notify()

    def keys(self) -> set[str]:
        with self._changed:
            return {self._running, *(task.key for task in self.waiting)}

    def stop_taking(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()

    def join(self, deadline: float) -> None:
        self._thread.join(max(0, deadline - time.monotonic()))
        self._runner.supervisor.stop()
        self._thread.join(1)
        for task in self.waiting:
            task.reply.cancel()

    def _work(self) -> None:
        while not self._closing:
            self._warm_up()
            with self._changed:
                self._running = ""
                self._changed.wait_for(lambda: self.waiting or self._closing, _RETRY_SECONDS)
                if self._closing or not self.waiting:
                    continue
                task = self.waiting.popleft()
                self._running = task.key
            if task.reply.set_running_or_notify_cancel():
                task.reply.set_result(self._runner.run(task.message))

    def _warm_up(self) -> None:
        try:
            self._runner.warm_up()
            self.able = True
        except OodflowError as error:
            self.able = False
            log.error("%s", error)
