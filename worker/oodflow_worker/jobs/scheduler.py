"""Queues whatever the store says is still to do.

That one mechanism starts new jobs and recovers from a killed worker, a restarted front end and an emptied Redis. Every
front end runs it; they need not agree, since a step may run twice.
"""

import logging
import threading
import time
from itertools import chain, zip_longest

from oodflow.store import Store
from oodflow_worker.jobs.records import FIT, SUMMARY, Submission
from oodflow_worker.jobs.store import JobStore
from oodflow_worker.logs import RateLimitedLog
from oodflow_worker.messages import JobTask
from oodflow_worker.queues.base import TaskQueue

_BUSY_SECONDS = 0.2
_IDLE_SECONDS = 1.0
_QUEUED_A_WORKER = 3
_SWEEP_SECONDS = 600

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, jobs: JobStore, queue: TaskQueue, retention_seconds: float) -> None:
        self._jobs = jobs
        self._queue = queue
        self._retention_seconds = retention_seconds
        self._last_turn: dict[str, float] = {}
        self._wake = threading.Event()
        self._stopping = threading.Event()

    def start(self) -> None:
        for loop in (self._keep_dispatching, self._keep_sweeping):
            threading.Thread(target=loop, daemon=True).start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()

    def dispatch(self) -> bool:
        """One round. Tells whether any job is unfinished."""
        unfinished = self._jobs.unfinished()
        # The job that has waited longest for a turn goes first, so large jobs starve no small one.
        self._last_turn = {job.id: self._last_turn.get(job.id, 0) for job in unfinished}
        jobs = sorted(unfinished, key=lambda job: self._last_turn[job.id])
        if not jobs:
            return False
        ahead = _QUEUED_A_WORKER * max(1, self._queue.workers("bulk"))
        begun, fresh = zip(*(self._steps_left(job, 2 * ahead) for job in jobs), strict=True)
        lost = list(chain(*begun))
        in_turns = [task for turn in zip_longest(*fresh) for task in turn if task]
        pending = self._queue.pending([task.key for task in lost + in_turns])
        for task in lost:
            if task.key not in pending:
                self._queue.offer(task, urgent=True)
        room = max(0, ahead - self._queue.depth("bulk"))
        for task in [task for task in in_turns if task.key not in pending][:room]:
            self._queue.offer(task, urgent=False)
            self._last_turn[task.job] = time.monotonic()
        return True

    def _steps_left(self, job: Submission, most_fresh: int) -> tuple[list[JobTask], list[JobTask]]:
        """The steps without an outcome: those that a worker has begun, and the first few others."""
        tried = self._jobs.tried(job.id)
        if job.makes_version:
            steps = [FIT]
        else:
            scored = set(self._jobs.scored_chunks(job.id))
            steps = [str(index) for index in range(len(job.chunks)) if index not in scored] or [SUMMARY]
        begun = [JobTask(job=job.id, step=step) for step in steps if step in tried]
        untried = [step for step in steps if step not in tried]
        return begun, [JobTask(job=job.id, step=step) for step in untried[:most_fresh]]

    def _keep_dispatching(self) -> None:
        limited_log = RateLimitedLog(log)
        while not self._stopping.is_set():
            self._wake.clear()
            busy = False
            try:
                busy = self.dispatch()
            except Exception as error:  # Redis or the store is away; the next round starts from nothing
                limited_log.warning(f"cannot dispatch jobs: {error}")
            self._wake.wait(_BUSY_SECONDS if busy else _IDLE_SECONDS)

    def _keep_sweeping(self) -> None:
        while not self._stopping.is_set():
            try:
                self._jobs.sweep(self._retention_seconds)
                Store(self._jobs.url).sweep()
            except Exception as error:
                log.warning("cannot clean up old jobs: %r", error)
            self._stopping.wait(min(_SWEEP_SECONDS, self._retention_seconds))
