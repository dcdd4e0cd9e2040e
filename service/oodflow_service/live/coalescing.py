"""Blocking work that concurrent requests can share. A trip to a thread costs more than scoring a small image."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

_Key = TypeVar("_Key", bound=Hashable)
_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")


class Coalescer(Generic[_Key, _Item, _Answer]):
    """Calls with one key that come in the same turn of the event loop share one run of `work`, in a thread.

    That run begins after the last of them has come, so nobody gets a stale answer.
    """

    def __init__(self, work: Callable[[_Key, list[_Item]], _Answer]) -> None:
        self._work = work
        self._forming: dict[_Key, tuple[list[_Item], asyncio.Task[_Answer]]] = {}

    async def __call__(self, key: _Key, *items: _Item) -> _Answer:
        if key not in self._forming:
            self._forming[key] = [], asyncio.create_task(self._run(key))
        gathered, run = self._forming[key]
        gathered.extend(items)
        return await asyncio.shield(run)

    async def _run(self, key: _Key) -> _Answer:
        return await asyncio.to_thread(self._work, key, self._forming.pop(key)[0])
