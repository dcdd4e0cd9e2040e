"""A worker's side of the RQ queue, for one lane."""

import logging
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from redis import RedisError
from rq import Queue, SimpleWorker
from rq.job import Job
from rq.serializers import JSONSerializer

from oodflow.errors import OodflowError
from oodflow_worker.logs import RateLimitedLog
from oodflow_worker.queues import redis_keys as keys
from oodflow_worker.queues.base import POLL_SECONDS
from oodflow_worker.supervision.runner import Runner

_REPLY_TTL_SECONDS = 60

log = logging.getLogger(__name__)


class Consumer:
    """Runs in a thread of the worker, which never loads a model, so its heartbeat goes on through any task."""

    def __init__(self, redis_url: str, runner: Runner, stopping: threading.Event) -> None:
        self._redis: Any = keys.connect(redis_url)
        self._runner = runner
        self._stopping = stopping
        self._name = uuid.uuid4().hex
        self._able = False
        self._limited_log = RateLimitedLog(log)
        self._lease: str | None = None
        self._lease_lock = threading.Lock()
        self._done = threading.Event()

    def work(self) -> None:
        """Return once `stopping` is set and the task in hand is finished. Outlives any outage of Redis."""
        self._is_ready()
        heart = threading.Thread(target=self._keep_beating, daemon=True)
        heart.start()
        while not self._stopping.is_set():
            pause = POLL_SECONDS
            try:
                if self._is_ready():
                    queue = keys.queue(self._redis, self._runner.lane)
                    _RqWorker(queue, self._handle, self._is_ready).work(logging_level="WARNING")
            except RedisError as error:
                self._limited_log.warning(f"the {self._runner.lane} lane cannot use Redis: {error}")
                pause = 1
            self._stopping.wait(pause)
        self._done.set()
        heart.join()

    def _is_ready(self) -> bool:
        try:
            self._able = not self._stopping.is_set() and self._runner.prepare()
        except OodflowError as error:
            self._able = False
            self._limited_log.warning(f"the {self._runner.lane} lane cannot work: {error}")
            self._stopping.wait(1)
        return self._able and not self._stopping.is_set()

    def _handle(self, job: str) -> None:
        lease = keys.lease(keys.task_of(job))
        with self._redis.pipeline() as pipeline:
            leased, message = pipeline.set(lease, 1, nx=True, ex=keys.LEASE_SECONDS).getdel(keys.message(job)).execute()
        if not leased:  # another worker has the same task
            return
        self._lease = lease
        try:
            reply = self._runner.run(message) if message else None
        finally:
            with self._lease_lock:
                self._lease = None
        with self._redis.pipeline() as pipeline:
            if reply and self._runner.lane == "live":
                pipeline.rpush(keys.reply(job), reply).expire(keys.reply(job), _REPLY_TTL_SECONDS)
            pipeline.delete(lease).execute()

    def _keep_beating(self) -> None:
        while True:
            done = self._done.is_set()
            with suppress(RedisError):
                self._beat()
            if done:
                return
            self._done.wait(1)

    def _beat(self) -> None:
        presence = keys.presence(self._runner.lane)
        now = self._redis.time()[0]
        self._redis.zremrangebyscore(presence, 0, now - keys.LEASE_SECONDS - 1)
        if self._able and not self._stopping.is_set():
            self._redis.zadd(presence, {self._name: now})
        else:
            self._redis.zrem(presence, self._name)
        with self._lease_lock:
            if self._lease:
                self._redis.set(self._lease, 1, ex=keys.LEASE_SECONDS)


class _RqWorker(SimpleWorker):
    """Leaves out RQ's registries and results. The store and our leases do their work, in seconds and not minutes."""

    max_connection_wait_time = 1.0

    def __init__(self, queue: Queue, handle: Callable[[str], None], is_ready: Callable[[], bool]) -> None:
        # One queue a worker: RQ's dequeue is atomic only then.
        super().__init__([queue], connection=queue.connection, serializer=JSONSerializer, worker_ttl=20)
        self._handle = handle
        self._is_ready = is_ready

    @property
    def dequeue_timeout(self) -> int:
        return 1

    def execute_job(self, job: Job, queue: Queue) -> None:
        self._handle(job.id)
        with self.connection.pipeline() as pipeline:
            pipeline.delete(job.key)
            pipeline.lrem(queue.intermediate_queue_key, 1, job.id)
            pipeline.execute()

    def dequeue_job_and_maintain_ttl(self, timeout: int | None, max_idle_time: int | None = None) -> Any:
        while self._is_ready():
            found = super().dequeue_job_and_maintain_ttl(timeout, max_idle_time=1)
            if found:
                return found
        return None

    def _install_signal_handlers(self) -> None:
        """The main thread has them."""

    def subscribe(self) -> None:
        """RQ's command channel is unused, and joining its thread can hang a shutdown for a minute."""
