"""A timeout with a fallback, for questions that must be answered soon, even while Redis or the store is frozen."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Generic, TypeVar

_PATIENCE_SECONDS = 1.5
_Answer = TypeVar("_Answer")


class TimeoutWithFallback(Generic[_Answer]):
    """Runs the work in a thread of its own, and in only one at a time, so that a frozen part holds up nothing else."""

    def __init__(self, work: Callable[[], _Answer], otherwise: _Answer, stale_seconds: float = 0) -> None:
        """If the work is late, its last answer stands in while it is younger than `stale_seconds`."""
        self._work = work
        self._otherwise = otherwise
        self._stale_seconds = stale_seconds
        self._last = (-math.inf, otherwise)
        self._running: Future[_Answer] | None = None

    async def __call__(self) -> _Answer:
        if self._running is None or self._running.done():
            self._running = Future()
            threading.Thread(target=self._run, args=[self._running], daemon=True).start()
        with suppress(TimeoutError):
            return await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(self._running)), _PATIENCE_SECONDS)
        answered_at, last_answer = self._last
        return last_answer if time.monotonic() - answered_at < self._stale_seconds else self._otherwise

    def _run(self, answer: Future[_Answer]) -> None:
        try:
            found = self._work()
            self._last = time.monotonic(), found
            answer.set_result(found)
        except Exception as error:
            answer.set_exception(error)
