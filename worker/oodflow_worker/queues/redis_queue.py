"""The front end's side of the RQ queue."""

import math
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rq.job import Job

from oodflow.errors import InputError, UnavailableError
from oodflow_worker.messages import JobTask
from oodflow_worker.queues import redis_keys as keys
from oodflow_worker.queues.base import POLL_SECONDS, timed_out
from oodflow_worker.queues.redis_keys import reaching_redis
from oodflow_worker.settings import LANES, Lane

_BULK_TTL_SECONDS = 24 * 3600
_PERSISTENCE_CHECK_SECONDS = 1
_LIVE_TRIES = 3
_MISSES = 8
"""Polls in a row that must agree: a task is between queue and lease for a moment."""


class RedisQueue:
    def __init__(self, url: str, allow_persistent: bool = False) -> None:
        self._redis: Any = keys.connect(url)
        self._short_timeout: Any = keys.connect(url, keys.SHORT_TIMEOUT_SECONDS)
        self._queues = {lane: keys.queue(self._redis, lane) for lane in LANES}
        self._closed = False
        self._trusted_until = math.inf if allow_persistent else -math.inf
        with suppress(UnavailableError), reaching_redis():  # a Redis that is away now is checked before its first image
            self._check_persistence()

    @reaching_redis()
    def ask(self, message: bytes, timeout: float, wanted: Callable[[], bool]) -> bytes | None:
        deadline = time.monotonic() + timeout
        for _ in range(_LIVE_TRIES):
            try:
                self._check_persistence()
            except InputError as error:  # it is not the caller's input
                raise UnavailableError(str(error)) from None
            job = self._enqueue("live", uuid.uuid4().hex, message, math.ceil(timeout), urgent=False)
            try:
                reply = self._await(job.id, deadline, timeout, wanted)
                if reply or not wanted():
                    return reply
            except UnavailableError:
                self._redis.delete(keys.message(job.id))
                job.delete()
                raise
        raise UnavailableError(f"{_LIVE_TRIES} workers in a row died with this request")

    @reaching_redis()
    def offer(self, task: JobTask, urgent: bool) -> None:
        self._enqueue("bulk", task.key, task.model_dump_json().encode(), _BULK_TTL_SECONDS, urgent)

    @reaching_redis()
    def pending(self, tasks: list[str], /) -> set[str]:
        return self._pending("bulk", tasks)

    @reaching_redis()
    def depth(self, lane: Lane) -> int:
        return keys.queue(self._short_timeout, lane).count

    @reaching_redis()
    def workers(self, lane: Lane) -> int:
        return _workers(self._short_timeout, lane)

    def drain(self) -> None:
        """Its workers are other processes."""

    def close(self, deadline: float) -> None:
        self._closed = True

    def _check_persistence(self) -> None:
        """It is checked again and again, since a restart or a failover can change the answer."""
        if time.monotonic() > self._trusted_until:
            keys.check_not_persistent(self._short_timeout)
            self._trusted_until = time.monotonic() + _PERSISTENCE_CHECK_SECONDS

    def _enqueue(self, lane: Lane, task: str, message: bytes, ttl: int, urgent: bool) -> Job:
        job = f"{task}_{uuid.uuid4().hex[:8]}"
        self._redis.set(keys.message(job), message, ex=ttl)
        # Our worker runs every job through its own runner; the function's name is only what `rq info` shows.
        return self._queues[lane].enqueue_call(f"oodflow.{lane}", job_id=job, ttl=ttl, at_front=urgent)

    def _await(self, job: str, deadline: float, timeout: float, wanted: Callable[[], bool]) -> bytes | None:
        """The reply, or None if the task was lost or dropped."""
        lost = alone = 0
        while time.monotonic() < deadline and not self._closed:
            popped = self._redis.blpop([keys.reply(job)], POLL_SECONDS)
            if popped:
                return bytes(popped[1])
            if not wanted() and self._redis.delete(keys.message(job)):  # no worker had taken it
                return None
            running = self._redis.exists(keys.lease(keys.task_of(job)))
            alone = 0 if running or _workers(self._redis, "live") else alone + 1
            lost = 0 if running or self._pending("live", [keys.task_of(job)]) else lost + 1
            if alone >= _MISSES:
                raise UnavailableError("no worker is running: start one with oodflow worker --redis-url ...")
            if lost >= _MISSES:
                return None
        raise timed_out(timeout)

    def _pending(self, lane: Lane, tasks: list[str]) -> set[str]:
        queued = {keys.task_of(job) for job in self._queues[lane].get_job_ids()}
        leases = self._redis.mget([keys.lease(task) for task in tasks]) if tasks else []
        return {task for task, lease in zip(tasks, leases, strict=True) if lease or task in queued}


def _workers(redis: Any, lane: Lane) -> int:
    return int(redis.zcount(keys.presence(lane), redis.time()[0] - keys.LEASE_SECONDS, "+inf"))
