"""Choosing where tensors live, and keeping arithmetic there repeatable."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from oodflow.errors import InputError, UnavailableError


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"unknown device {name!r}: use auto, cpu or cuda:N")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UnavailableError(f"no device {name}: torch sees {torch.cuda.device_count()} GPUs here; use cpu or auto")
    return device


@contextmanager
def exact_arithmetic() -> Iterator[None]:
    """By default cuDNN rounds convolutions to TF32, which would make a score depend on the device."""
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False):
        yield


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch for the block, and leave the caller's random state as it was."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield
