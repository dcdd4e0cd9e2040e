"""Choosing where tensors live, and keeping arithmetic there repeatable."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch

from oodflow.errors import InputError, UnavailableError
from oodflow.runtimes.cores import keep_freed_memory

_Done = TypeVar("_Done")
_BYTES_A_BATCH, _MOST_BATCH_SCALE = 2 * 2**30, 16
_EXACT = (
    (torch.backends.cuda.matmul, "fp32_precision", "ieee"),
    (torch.backends.cudnn.conv, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
    (torch.backends.mkldnn.matmul, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
    (torch.backends.cudnn, "benchmark", False),
    (torch.backends.cudnn, "deterministic", True),
)


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"unknown device {name!r}: use auto, cpu or cuda:N")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UnavailableError(f"no device {name}: torch sees {torch.cuda.device_count()} GPUs here; use cpu or auto")
    keep_freed_memory()
    return device


@contextmanager
def exact_arithmetic() -> Iterator[None]:
    """By default cuDNN rounds convolutions to TF32, and a host program may allow it for products, or autocast them.

    Any of these would make a score depend on where it is computed.
    """
    with ExitStack() as stack:
        for device in ("cpu", "cuda") if torch.cuda.is_initialized() else ("cpu",):
            stack.enter_context(torch.autocast(device, enabled=False))
        for owner, name, value in _EXACT:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


def batch_scale(device: torch.device) -> int:
    """How many of a CPU's batches the device takes at once."""
    if device.type != "cuda":
        return 1
    return max(1, min(_MOST_BATCH_SCALE, torch.cuda.get_device_properties(device).total_memory // _BYTES_A_BATCH))


def in_batches(
    work: Callable[[Any], _Done], inputs: Any, size: int, device: torch.device, start: int = 0
) -> Iterator[tuple[int, _Done]]:
    """The length of each slice of `inputs`, and what `work` makes of it. Slices halve if memory runs out."""
    while start < len(inputs):
        batch = inputs[start : start + size]
        try:
            done = work(batch)
        except torch.OutOfMemoryError:
            if not (size := len(batch) // 2):
                raise UnavailableError(f"{device} lacks the memory for one image: free some, or use cpu") from None
            continue
        start += len(batch)
        yield len(batch), done


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch for the block, and leave the caller's random state as it was."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield
