"""The task code. Both queues hand their messages to it."""

import logging
import time

from oodflow.errors import OodflowError
from oodflow_worker import isolation, logs, metrics
from oodflow_worker.jobs.steps import JobSteps
from oodflow_worker.messages import JobTask, Problem, Reply, Scoring
from oodflow_worker.settings import Lane, TaskSettings
from oodflow_worker.supervisor import Supervisor

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, settings: TaskSettings, lane: Lane) -> None:
        self.lane = lane
        self.supervisor = Supervisor(settings, lane)
        self._steps = JobSteps(settings.store, self.supervisor)
        metrics.CRASHES.labels(lane)

    def warm_up(self) -> None:
        """Raise if score requests could not be served. The bulk child waits for its first task, to save memory."""
        if self.lane == "live":
            self.supervisor.start()

    def run(self, message: bytes) -> bytes:
        """Never raises. A live task's reply is returned; a bulk task leaves its outcome in the store."""
        try:
            reply = self._score(message) if self.lane == "live" else self._step(message)
        except OodflowError as error:
            log.warning("a %s task failed: %s", self.lane, error)
            reply = Reply(problem=Problem.of(error))
        except Exception as error:
            log.exception("a %s task failed", self.lane)
            reply = Reply(problem=Problem(kind="UnavailableError", message=f"the worker failed: {error}"))
        return reply.model_dump_json(exclude_defaults=True).encode()

    def _score(self, message: bytes) -> Reply:
        task, uploads = Scoring.unpacked(message)
        self._begin(",".join(task.request_ids), task.sent)
        return Reply(entries=isolation.score(self.supervisor, task, uploads))

    def _step(self, message: bytes) -> Reply:
        task = JobTask.model_validate_json(message)
        self._begin(task.job, task.sent)
        self._steps.run(task)
        return Reply()

    def _begin(self, request_id: str, sent: float) -> None:
        logs.request_id.set(request_id)
        metrics.QUEUE_WAIT.labels(self.lane).observe(max(0, time.time() - sent))
