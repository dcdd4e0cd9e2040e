"""Stages that keep their state, so that an interrupted fit resumes."""

import time
from collections.abc import Callable
from typing import Protocol

import safetensors.torch
import torch
from safetensors import SafetensorError

from oodflow.progress import Progress
from oodflow.runtimes.training import Stage, Tensors

_CHECKPOINT_SECONDS = 60.0
_WORTH_KEEPING_SECONDS = 1.0
"""A stage that ends sooner is simply run again. That gives the same result, since the random state is kept too."""


class Folder(Protocol):
    def read(self, path: str) -> bytes | None: ...
    def write(self, path: str, data: bytes) -> None: ...
    def remove(self, path: str) -> None: ...


class Checkpoints:
    """A checkpoint is named for its stage's place in the work, so the same work must begin the same stages."""

    def __init__(self, progress: Progress, folder: Folder | None = None, work: str = "") -> None:
        self._progress, self._folder, self._work = progress, folder, work
        self._begun = 0

    def begin(self, name: str) -> Stage:
        if self._folder is None:
            return Stage(name, self._progress)
        self._begun += 1
        return _KeptStage(name, self._progress, self._folder, f"{self._work}/{self._begun}")

    def forget(self) -> None:
        if self._folder is not None:
            self._folder.remove(self._work)


class _KeptStage(Stage):
    def __init__(self, name: str, progress: Progress, folder: Folder, path: str) -> None:
        super().__init__(name, progress)
        self._folder, self._path, self._kept_at = folder, path, time.monotonic()

    def _restore(self) -> Tensors:
        try:
            saved = safetensors.torch.load(self._folder.read(self._path) or b"")
        except SafetensorError:  # there is none, or it is damaged
            return {}
        torch.set_rng_state(saved["random/cpu"])
        if "random/cuda" in saved and torch.cuda.is_initialized():
            torch.cuda.set_rng_state(saved["random/cuda"])
        return saved

    def _keep(self, state: Callable[[], Tensors], last: bool) -> None:
        if time.monotonic() - self._kept_at < (_WORTH_KEEPING_SECONDS if last else _CHECKPOINT_SECONDS):
            return
        tensors = state() | {"random/cpu": torch.get_rng_state()}
        if torch.cuda.is_initialized():
            tensors["random/cuda"] = torch.cuda.get_rng_state()
        self._folder.write(self._path, safetensors.torch.save({k: t.cpu().contiguous() for k, t in tensors.items()}))
        self._kept_at = time.monotonic()
