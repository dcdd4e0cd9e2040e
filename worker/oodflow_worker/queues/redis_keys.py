"""What front ends and workers agree on in Redis. None of it needs to survive."""

from collections.abc import Iterator
from contextlib import contextmanager

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq import Queue
from rq.serializers import JSONSerializer

from oodflow.errors import InputError, UnavailableError
from oodflow_worker.settings import Lane

LEASE_SECONDS = 5
"""A worker renews its lease on a task, and its presence, every second. This long after its death, both are gone."""


def connect(url: str) -> Redis:
    try:
        # One quick retry replaces a connection that a restart has closed; more would turn an outage into a hang.
        return Redis.from_url(
            url, socket_timeout=15, socket_connect_timeout=2, max_connections=2**16, retry=Retry(NoBackoff(), 1)
        )
    except ValueError as error:
        raise InputError(f"--redis-url must look like redis://HOST:6379/0 ({error})") from error


@contextmanager
def reaching_redis() -> Iterator[None]:
    try:
        yield
    except RedisError as error:
        raise UnavailableError(f"cannot use Redis ({error}): check that it runs, and --redis-url") from error


def queue(redis: Redis, lane: Lane) -> Queue:
    return Queue(f"oodflow-{lane}", connection=redis, serializer=JSONSerializer)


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
