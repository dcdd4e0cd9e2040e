"""Keeping a CPU's cores busy. Giving each its own images beats having all share every small operation."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

_MOST_TEAMS = 4
"""More would queue for Python's lock."""
_IMPORTED_BY = os.getpid()
_Row = TypeVar("_Row")
_Done = TypeVar("_Done")


def side_by_side(work: Callable[[list[_Row]], _Done], rows: list[_Row], most: int, rows_a_thread: float) -> list[_Done]:
    """`work` on slices of up to `most` rows, without gradients, shared among teams of torch's threads.

    A thread is woken only for each `rows_a_thread` rows, since for less the waking costs more than it saves.
    """
    threads = max(1, min(torch.get_num_threads(), int(len(rows) / rows_a_thread)))
    teams = max(count for count in range(1, min(_MOST_TEAMS, len(rows)) + 1) if threads % count == 0)
    count = min(len(rows), teams * math.ceil(len(rows) / (teams * most)))
    parts = [rows[len(rows) * index // count : len(rows) * (index + 1) // count] for index in range(count)]

    def in_a_team(part: list[_Row]) -> _Done:
        torch.get_num_threads()  # torch sets a new thread's count on first use, which would undo ours
        with _openmp().limit(limits=threads // teams), torch.inference_mode():
            return work(part)

    return list(map(in_a_team, parts) if teams == 1 else _pool(os.getpid(), teams).map(in_a_team, parts))


def survive_fork() -> None:
    """OpenMP's threads are not copied into a forked process, which would wait for them for ever."""
    if os.getpid() != _IMPORTED_BY:
        torch.set_num_threads(1)


@cache
def _openmp() -> ThreadpoolController:
    """Its limits hold for the calling thread alone."""
    return ThreadpoolController().select(user_api="openmp")


@cache
def _pool(_process: int, size: int) -> ThreadPoolExecutor:
    """A forked process needs its own."""
    return ThreadPoolExecutor(size)


@cache
def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system at once, and touching them again takes a third of a backbone's time.

    It stops doing so for blocks up to the largest that it has seen freed, within 32 MB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)
