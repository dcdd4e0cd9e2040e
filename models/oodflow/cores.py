"""Keeping a CPU's cores busy. Giving each its own images beats having all share every small operation."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

_MOST_TEAMS = 4
"""More would queue for Python's lock."""
_Rows = TypeVar("_Rows", list, torch.Tensor)
_Done = TypeVar("_Done")


def side_by_side(work: Callable[[_Rows], _Done], rows: _Rows, most: int, least: int = 1) -> list[_Done]:
    """`work` on slices of up to `most` rows, without gradients. Teams of threads share them, if each gets `least`."""
    threads, work = torch.get_num_threads(), torch.no_grad()(work)
    teams = max(count for count in range(1, _MOST_TEAMS + 1) if threads % count == 0)
    teams = teams if len(rows) >= teams * least else 1
    count = min(len(rows), teams * math.ceil(len(rows) / (teams * most)))
    parts = [rows[len(rows) * index // count : len(rows) * (index + 1) // count] for index in range(count)]
    return list(map(work, parts) if teams == 1 else _pool(os.getpid(), teams, threads // teams).map(work, parts))


@cache
def _pool(_process: int, size: int, threads_each: int) -> ThreadPoolExecutor:
    """A forked process needs its own."""

    def limit() -> None:
        torch.get_num_threads()  # torch sets a thread's count on first use, which would undo ours
        threadpool_limits(threads_each, "openmp")

    return ThreadPoolExecutor(size, initializer=limit)


@cache
def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system at once, and touching them again takes a third of a backbone's time.

    It stops doing so for blocks up to the largest that it has seen freed, within 32 MB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)
