"""Running one lane's tasks. Both queues hand their messages to a `Runner`."""

import logging
import math
import threading
import time

from oodflow.errors import OodflowError
from oodflow_worker import logs, metrics
from oodflow_worker.jobs.steps import JobSteps
from oodflow_worker.messages import JobTask, Kind, Problem, Reply, Scoring, header_of
from oodflow_worker.settings import Lane, TaskSettings
from oodflow_worker.supervision import isolation
from oodflow_worker.supervision.supervisor import Supervisor
from oodflow_worker.supervision.warm_up import Warmer

_STANDBYS = 2
_STANDBY_KEPT_SECONDS = 60

log = logging.getLogger(__name__)


class Runner:
    def __init__(
        self,
        settings: TaskSettings,
        lane: Lane,
        stopping: threading.Event,
        warmer: Warmer,
        relieves: "Runner | None" = None,
    ) -> None:
        """One that `relieves` another is a standby. It has a child, and takes tasks, only while that one is stuck."""
        self.lane = lane
        self.supervisor = Supervisor(settings, lane)
        self._steps = JobSteps(settings.store, self.supervisor, stopping, warmer.announce)
        self._warmer = warmer
        self._relieves = relieves
        self._needed_at = -math.inf
        self._overdue_seconds = math.inf
        self._stuck = False
        metrics.CRASHES.labels(lane)

    @classmethod
    def with_standbys(
        cls, settings: TaskSettings, lane: Lane, stopping: threading.Event, warmer: Warmer
    ) -> list["Runner"]:
        runners = [cls(settings, lane, stopping, warmer)]
        for _ in range(_STANDBYS if lane == "live" else 0):
            runners.append(cls(settings, lane, stopping, warmer, runners[-1]))
        return runners

    @property
    def stuck(self) -> bool:
        """From the moment that its task is overdue, until that task ends."""
        self._stuck = self._overdue_seconds < math.inf and (
            self._stuck or self.supervisor.silent_seconds > self._overdue_seconds
        )
        return self._stuck

    def prepare(self) -> bool:
        """Tell whether to take a task now. Raises if score requests could not be served.

        The bulk child waits for its first task, to save memory.
        """
        if self._relieves and not self._relieves.stuck:
            if time.monotonic() - self._needed_at > _STANDBY_KEPT_SECONDS:
                self.supervisor.retire()
            return False
        self._needed_at = time.monotonic()
        if self.lane == "live":
            self.supervisor.start()
            self._warmer.begin(self.supervisor)
        return True

    def run(self, message: bytes) -> bytes:
        """Never raises. A live task's reply is returned; a bulk task leaves its outcome in the store."""
        try:
            reply = self._answer(message) if self.lane == "live" else self._step(message)
        except OodflowError as error:
            log.warning("a %s task failed: %s", self.lane, error)
            reply = Reply(problem=Problem.of(error))
        except Exception as error:
            log.exception("a %s task failed", self.lane)
            reply = Reply(problem=Problem(kind="UnavailableError", message=f"the worker failed: {error}"))
        self._overdue_seconds = math.inf
        self._stuck = False
        return reply.model_dump_json(exclude_defaults=True).encode()

    def _answer(self, message: bytes) -> Reply:
        if header_of(Kind, message).kind in ("warm", "preview"):
            return self.supervisor.call(message)
        task, uploads = Scoring.unpacked(message)
        self._begin(",".join(task.request_ids), task.sent)
        self._overdue_seconds = task.overdue_seconds or math.inf
        self._stuck = False
        return isolation.score(self.supervisor, task, uploads)

    def _step(self, message: bytes) -> Reply:
        task = JobTask.model_validate_json(message)
        self._begin(task.job, task.sent)
        self._steps.run(task)
        return Reply()

    def _begin(self, request_id: str, sent: float) -> None:
        logs.request_id.set(request_id)
        metrics.QUEUE_WAIT.labels(self.lane).observe(max(0, time.time() - sent))


def finish(threads: list[threading.Thread], runners: list[Runner], deadline: float) -> None:
    """Give the tasks in hand until the deadline. Those cut off then get a moment to record that it was no failure."""
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    for runner in runners:
        runner.supervisor.stop()
    deadline = time.monotonic() + 2
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
