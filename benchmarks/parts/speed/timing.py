"""Timing rivals in turns, so that a machine's changing speed falls on all alike."""

import time
from collections.abc import Callable, Hashable

import numpy as np
import torch


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def in_turns(sides: dict[Hashable, Callable[[], object]], rounds: int) -> dict:
    """Each side's median seconds, after a round to warm up."""
    taken = [[seconds(work) for work in sides.values()] for _ in range(1 + rounds)]
    return dict(zip(sides, np.median(taken[1:], axis=0), strict=True))
