"""Questions that must be answered soon, even while Redis or the store is frozen."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Generic, TypeVar

_PATIENCE_SECONDS = 1.5
_Answer = TypeVar("_Answer")


class Briskly(Generic[_Answer]):
    """Runs the work in a thread of its own, and in only one at a time, so that a frozen part holds up nothing else."""

    def __init__(self, work: Callable[[], _Answer], otherwise: _Answer) -> None:
        self._work, self._otherwise = work, otherwise
        self._running: Future[_Answer] | None = None

    async def __call__(self) -> _Answer:
        if self._running is None or self._running.done():
            self._running = Future()
            threading.Thread(target=self._run, args=[self._running], daemon=True).start()
        with suppress(TimeoutError):
            return await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(self._running)), _PATIENCE_SECONDS)
        return self._otherwise

    def _run(self, answer: Future[_Answer]) -> None:
        try:
            answer.set_result(self._work())
        except Exception as error:
            answer.set_exception(error)
