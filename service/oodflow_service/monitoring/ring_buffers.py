"""Short lists of recent records, in named groups. With Redis, every front end sees the same ones."""

import math
import threading
import time
from collections import deque
from typing import Any, Protocol

from oodflow_worker.queues.redis_keys import SHORT_TIMEOUT_SECONDS, connect, reaching_redis

_SINCE = "oodflow:rings-since"


class Rings(Protocol):
    """A ring that nothing is added to is forgotten after the time given to the constructor."""

    def names(self, group: str, within: float = math.inf) -> list[str]:
        """Of the rings that were added to within this many seconds."""

    def add(self, group: str, name: str, records: list[bytes], keep: int) -> None: ...

    def read(self, group: str, name: str) -> list[bytes]:
        """Oldest first."""

    def since(self) -> float:
        """The time at which all rings were last empty, because their keeper had just started."""


class MemoryRings:
    def __init__(self, idle_seconds: float) -> None:
        self._idle_seconds = idle_seconds
        self._rings: dict[tuple[str, str], tuple[float, deque[bytes]]] = {}
        self._lock = threading.Lock()
        self._since = time.time()

    def since(self) -> float:
        return self._since

    def names(self, group: str, within: float = math.inf) -> list[str]:
        with self._lock:
            self._forget_idle()
            since = time.monotonic() - within
            return sorted(name for (owner, name), (used, _) in self._rings.items() if owner == group and used >= since)

    def add(self, group: str, name: str, records: list[bytes], keep: int) -> None:
        with self._lock:
            self._forget_idle()
            _, ring = self._rings.pop((group, name), (0, deque()))
            ring = ring if ring.maxlen == keep else deque(ring, keep)
            ring.extend(records)
            self._rings[group, name] = time.monotonic(), ring

    def read(self, group: str, name: str) -> list[bytes]:
        with self._lock:
            self._forget_idle()
            return list(self._rings.get((group, name), (0, ()))[1])

    def _forget_idle(self) -> None:
        """The dictionary is in order of last use."""
        while (key := next(iter(self._rings), None)) and time.monotonic() - self._rings[key][0] > self._idle_seconds:
            del self._rings[key]


class RedisRings:
    def __init__(self, url: str, idle_seconds: float) -> None:
        self._redis: Any = connect(url, SHORT_TIMEOUT_SECONDS)
        self._idle_seconds = idle_seconds

    @reaching_redis()
    def since(self) -> float:
        return float(self._redis.pipeline().set(_SINCE, time.time(), nx=True).get(_SINCE).execute()[1])

    @reaching_redis()
    def names(self, group: str, within: float = math.inf) -> list[str]:
        names = self._redis.zrangebyscore(_index(group), time.time() - min(within, self._idle_seconds), "+inf")
        return sorted(name.decode() for name in names)

    @reaching_redis()
    def add(self, group: str, name: str, records: list[bytes], keep: int) -> None:
        index, ring, idle = _index(group), _ring(group, name), int(1000 * self._idle_seconds)
        with self._redis.pipeline() as pipeline:
            pipeline.rpush(ring, *records).ltrim(ring, -keep, -1).pexpire(ring, idle)
            pipeline.set(_SINCE, time.time(), nx=True)
            pipeline.zadd(index, {name: time.time()}).pexpire(index, idle)
            pipeline.zremrangebyscore(index, 0, time.time() - self._idle_seconds).execute()

    @reaching_redis()
    def read(self, group: str, name: str) -> list[bytes]:
        return list(self._redis.lrange(_ring(group, name), 0, -1))


def _index(group: str) -> str:
    return f"oodflow:rings:{group}"


def _ring(group: str, name: str) -> str:
    return f"oodflow:ring:{group}:{name}"
