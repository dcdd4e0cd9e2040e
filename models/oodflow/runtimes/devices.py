"""Choosing where tensors live, and fitting the work to the memory there."""

import logging
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import torch

from oodflow.errors import InputError, OutOfMemoryError, UnavailableError
from oodflow.runtimes import resource_limits
from oodflow.runtimes.cores import keep_freed_memory, survive_fork

_Done = TypeVar("_Done")
_GPU_MEMORY = r"CUDA (error: )?out of memory|CU\w+_STATUS_ALLOC_FAILED|cudaErrorMemoryAllocation"
_HOST_MEMORY = r"allocate memory|not enough memory|bad_alloc"
_BYTES_A_BATCH = 2 * 2**30
_MOST_BATCH_SCALE = 32
_ROOMY_BYTES = 4 * 2**30
"""With less, a CPU takes smaller batches."""

log = logging.getLogger(__name__)


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"unknown device {name!r}: use auto, cpu or cuda:N")
    survive_fork()
    _prepare_processor()
    device = _best_device() if name == "auto" else torch.device(name)
    if device.type == "cuda":
        count = torch.cuda.device_count()
        if (device.index or 0) >= count:
            raise UnavailableError(f"no device {name}: torch sees {count} GPUs here; use cpu or auto")
        fault = _fault_of(device)
        if fault:
            raise UnavailableError(f"torch finds {name} but cannot use it ({fault}): update the driver, or use cpu")
    return device


def batch_scale(device: torch.device) -> float:
    """How many of a roomy CPU's batches the device takes at once."""
    if device.type != "cuda":
        # Squared, since the models take their share first.
        return min(1, resource_limits.memory_bytes() / _ROOMY_BYTES) ** 2
    return max(1, min(_MOST_BATCH_SCALE, torch.cuda.get_device_properties(device).total_memory // _BYTES_A_BATCH))


@contextmanager
def naming_memory() -> Iterator[None]:
    """Python, torch's CPU allocator and CUDA each have their own way to say that it ran out."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise OutOfMemoryError("the GPU ran out of memory: free some, or use cpu") from error
    except (MemoryError, RuntimeError) as error:
        if re.search(_GPU_MEMORY, str(error)):
            raise OutOfMemoryError("the GPU ran out of memory: free some, or use cpu") from error
        if isinstance(error, RuntimeError) and not re.search(_HOST_MEMORY, str(error)):
            raise
        raise OutOfMemoryError("the process ran out of memory: allow it more") from error


def in_batches(
    work: Callable[[Any], _Done], inputs: Any, size: int, device: torch.device, start: int = 0
) -> Iterator[tuple[int, _Done]]:
    """The length of each slice of `inputs`, and what `work` makes of it. Slices halve if memory runs out."""
    while start < len(inputs):
        batch = inputs[start : start + size]
        done = []
        try:
            with naming_memory():
                done.append(work(batch))
        except OutOfMemoryError as error:
            size = len(batch) // 2
            if not size:
                raise OutOfMemoryError(f"{device} lacks the memory for one image: {error}") from None
        if done:
            start += len(batch)
            yield len(batch), done.pop()
        elif device.type == "cuda":  # only now, since the error's traceback held the tensors
            torch.cuda.empty_cache()


@cache
def _prepare_processor() -> None:
    """Threads beyond a quota get the whole process paused."""
    if resource_limits.cores() < torch.get_num_threads():
        torch.set_num_threads(max(1, math.floor(resource_limits.cores())))
    keep_freed_memory()


@cache
def _best_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    fault = _fault_of(torch.device("cuda"))
    if fault:
        log.warning("torch finds a GPU but cannot use it (%s), so the CPU does the work", fault)
    return torch.device("cpu" if fault else "cuda")


@cache
def _fault_of(device: torch.device) -> str | None:
    """An old driver or card shows only once a kernel runs."""
    try:
        ones = torch.ones(1, 1, 4, 4, device=device)
        torch.nn.functional.conv2d(ones @ ones, ones).item()
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None
