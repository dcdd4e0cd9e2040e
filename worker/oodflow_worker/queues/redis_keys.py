"""What front ends and workers agree on in Redis. None of it needs to survive."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq import Queue
from rq.serializers import JSONSerializer

from oodflow.errors import InputError, UnavailableError
from oodflow_worker.settings import Lane

LEASE_SECONDS = 5
"""A worker renews its lease on a task, and its presence, every second. This long after its death, both are gone."""
SHORT_TIMEOUT_SECONDS = 1.0
"""How long a small question waits for its answer."""


def connect(url: str, timeout: float = 15) -> Redis:
    # One quick retry replaces a connection that a restart has closed, or that a failover has left with a replica.
    # More, or one after a timeout, would turn an outage into a hang.
    retry = Retry(NoBackoff(), 1, (redis.ConnectionError, redis.ReadOnlyError))
    try:
        return Redis.from_url(
            url, socket_timeout=timeout, socket_connect_timeout=min(2, timeout), max_connections=2**16, retry=retry
        )
    except ValueError as error:
        raise InputError(f"--redis-url must look like redis://HOST:6379/0 ({error})") from error


def check_server(url: str) -> None:
    with reaching_redis():
        found: Any = connect(url).info("server")
    mode = found.get("redis_mode") or found.get("server_mode")
    if mode in ("cluster", "sentinel"):
        raise InputError(f"--redis-url names a server in {mode} mode, which oodflow cannot use: name a primary")


def check_not_persistent(connection: Any) -> None:
    """Refuse a Redis that may write to a disk, since live images pass through it."""
    try:
        found = connection.config_get("save") | connection.config_get("appendonly")
    except redis.ResponseError:  # managed services turn CONFIG off
        found = {}
    if found.get("save") == "" and found.get("appendonly") == "no":
        return
    finding = "writes to its disk" if found else "does not say whether it writes to its disk"
    raise InputError(
        f"Redis {finding}, and live images pass through it: start it with --save '' --appendonly no, "
        "or pass --allow-persistent-redis"
    )


@contextmanager
def reaching_redis() -> Iterator[None]:
    try:
        yield
    except RedisError as error:
        raise UnavailableError(f"cannot use Redis ({error}): check that it runs, and --redis-url") from error


def queue(connection: Redis, lane: Lane) -> Queue:
    return Queue(f"oodflow-{lane}", connection=connection, serializer=JSONSerializer)


def presence(lane: Lane) -> str:
    """A sorted set of workers, by the time on Redis's own clock at which each was last seen."""
    return f"oodflow:workers:{lane}"


def lease(task: str) -> str:
    return f"oodflow:lease:{task}"


def message(job: str) -> str:
    """RQ's JSON cannot carry bytes, so a task's message lies beside its job."""
    return f"oodflow:message:{job}"


def reply(job: str) -> str:
    return f"oodflow:reply:{job}"


def task_of(job: str) -> str:
    return job.rpartition("_")[0]
