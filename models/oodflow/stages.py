"""The stages of long work. Each reports its progress and, in a fit, keeps a checkpoint to resume from."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from oodflow.errors import UnavailableError
from oodflow.progress import Progress, silent
from oodflow.storage.files import Files

Tensors = dict[str, Tensor]

_CHECKPOINT_SECONDS = 60.0
_WORTH_KEEPING_SECONDS = 10.0
"""A stage that ends sooner is simply run again. That gives the same result, since the random state is kept too."""


@dataclass
class Tally:
    """What a training loop counts. Setting `stopped` ends it."""

    step: int = 0
    best: float = 0.0
    stale: int = 0
    cuts: int = 0
    stopped: bool = False


class Stage:
    def __init__(self, name: str = "", progress: Progress = silent, files: Files | None = None, path: str = "") -> None:
        self._name, self._progress, self._files, self._path = name, progress, files, path
        self._kept_at = time.monotonic()

    @torch.no_grad()
    def batches(self, work: Callable[[Any], Tensors], inputs: Any, size: int, device: torch.device) -> Tensors:
        """Run `work` on slices of a list or tensor, and join each of its outputs. Slices halve if memory runs out."""
        saved = self._restore()
        parts = defaultdict(list, {key: [tensor.to(device)] for key, tensor in _under("output", saved).items()})

        def joined() -> Tensors:
            return {key: torch.cat(tensors) for key, tensors in parts.items()}

        def state() -> Tensors:
            return _prefixed("output", joined()) | {"done": torch.tensor(done)}

        done = int(saved.get("done", 0))
        while done < len(inputs):
            batch = inputs[done : done + size]
            try:
                outputs = work(batch)
            except torch.OutOfMemoryError:
                if not (size := len(batch) // 2):
                    raise UnavailableError(f"{device} lacks the memory for one image: free some, or use cpu") from None
                continue
            for key, tensor in outputs.items():
                parts[key].append(tensor)
            done += len(batch)
            self._keep(state, last=done == len(inputs))
            self._progress(self._name, done, len(inputs))
        return joined()

    def steps(self, most: int, tally: Tally, optimiser: torch.optim.Optimizer, *modules: nn.Module) -> Iterator[int]:
        """Count training steps from 1, or from a checkpoint, which is then loaded into the other arguments."""
        bundle = nn.ModuleList(modules)
        if saved := self._restore():
            bundle.load_state_dict(_under("modules", saved))
            moments = {index: _under(f"optimiser/{index}", saved) for index in range(len(_parameters(optimiser)))}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
            for field, value in _under("tally", saved).items():
                setattr(tally, field, type(getattr(tally, field))(value.item()))

        def state() -> Tensors:
            tensors = {f"tally/{key}": torch.tensor(value, dtype=torch.float64) for key, value in asdict(tally).items()}
            for index, each in optimiser.state_dict()["state"].items():
                tensors |= _prefixed(f"optimiser/{index}", each)
            return tensors | _prefixed("modules", bundle.state_dict())

        while tally.step < most and not tally.stopped:
            tally.step += 1
            yield tally.step
            self._keep(state, last=tally.stopped or tally.step == most)
            self._progress(self._name, tally.step, most)

    def _restore(self) -> Tensors:
        if self._files is None or (data := self._files.read(self._path)) is None:
            return {}
        saved = safetensors.torch.load(data)
        torch.set_rng_state(saved["random/cpu"])
        if "random/cuda" in saved and torch.cuda.is_initialized():
            torch.cuda.set_rng_state(saved["random/cuda"])
        return saved

    def _keep(self, state: Callable[[], Tensors], last: bool) -> None:
        due = _WORTH_KEEPING_SECONDS if last else _CHECKPOINT_SECONDS
        if self._files is None or time.monotonic() - self._kept_at < due:
            return
        tensors = state() | {"random/cpu": torch.get_rng_state()}
        if torch.cuda.is_initialized():
            tensors["random/cuda"] = torch.cuda.get_rng_state()
        self._files.write(self._path, safetensors.torch.save({k: t.cpu().contiguous() for k, t in tensors.items()}))
        self._kept_at = time.monotonic()


class Stages:
    """A checkpoint is named for its stage's place in the work, so the same work must begin the same stages."""

    def __init__(self, progress: Progress = silent, files: Files | None = None, folder: str = "") -> None:
        self._progress, self._files, self._folder = progress, files, folder
        self._begun = 0

    def begin(self, name: str, resumable: bool = True) -> Stage:
        self._begun += 1
        return Stage(name, self._progress, self._files if resumable else None, f"{self._folder}/{self._begun}")

    def forget(self) -> None:
        if self._files is not None:
            self._files.remove(self._folder)


class Shuffled(nn.Module):
    """The rows of each training step, epoch after epoch. A module, so that a checkpoint holds its order."""

    order: Tensor

    def __init__(self, count: int, batch_size: int) -> None:
        super().__init__()
        self.steps_an_epoch = -(-count // batch_size)
        self.register_buffer("order", torch.arange(count))

    def rows(self, step: int) -> Tensor:
        if (index := (step - 1) % self.steps_an_epoch) == 0:
            self.order = torch.randperm(len(self.order))
        return self.order.tensor_split(self.steps_an_epoch)[-1 - index]


def _parameters(optimiser: torch.optim.Optimizer) -> list[Tensor]:
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]


def _prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}/{key}": tensor for key, tensor in tensors.items()}


def _under(prefix: str, tensors: Tensors) -> Tensors:
    return {key.removeprefix(f"{prefix}/"): each for key, each in tensors.items() if key.startswith(f"{prefix}/")}
