"""Keeping arithmetic and random numbers repeatable, whatever the host program has set."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from oodflow.runtimes.cores import survive_fork

_EXACT = (
    (torch.backends.cuda.matmul, "fp32_precision", "ieee"),
    (torch.backends.cuda.matmul, "allow_bf16_reduced_precision_reduction", False),
    (torch.backends.cudnn.conv, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
    (torch.backends.mkldnn.matmul, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
    (torch.backends.cudnn, "benchmark", False),
    (torch.backends.cudnn, "deterministic", True),
)


class _ExactFlags:
    """The flags are the whole process's. So the first thread to come sets them, and the last to go restores them."""

    def __init__(self) -> None:
        self._lock, self._users, self._restore = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            for owner, name, value in () if self._users else _EXACT:
                self._restore.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._restore.close()


_FLAGS = _ExactFlags()


@contextmanager
def exact_arithmetic() -> Iterator[None]:
    """By default cuDNN rounds convolutions to TF32, and a host program may allow it for products, or autocast them.

    Any of these would make a score depend on where it is computed.
    """
    survive_fork()
    with _FLAGS, ExitStack() as stack:
        for device in ("cpu", "cuda") if torch.cuda.is_initialized() else ("cpu",):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch for the block, and leave the caller's random state as it was. A GPU becomes the current one."""
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[device] if device.type == "cuda" else []))
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
            torch.cuda.manual_seed(seed)
        yield
