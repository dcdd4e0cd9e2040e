"""The stages of long work. Each reports its progress, and offers its state to whoever keeps checkpoints."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn

from oodflow.progress import Progress, silent
from oodflow.runtimes.devices import in_batches

Tensors = dict[str, Tensor]


@dataclass
class Tally:
    """What a training loop counts. Setting `stopped` ends it."""

    step: int = 0
    best: float = 0.0
    stale: int = 0
    cuts: int = 0
    stopped: bool = False


class Stage:
    def __init__(self, name: str = "", progress: Progress = silent) -> None:
        self._name, self._progress = name, progress

    @torch.no_grad()
    def batches(self, work: Callable[[Any], Tensors], inputs: Any, size: int, device: torch.device) -> Tensors:
        """Run `work` on slices of a list or tensor, and join each of its outputs."""
        saved = self._restore()
        parts = defaultdict(list, {key: [tensor.to(device)] for key, tensor in _under("output", saved).items()})

        def joined() -> Tensors:
            return {key: torch.cat(tensors) for key, tensors in parts.items()}

        def state() -> Tensors:
            return _prefixed("output", joined()) | {"done": torch.tensor(done)}

        done = int(saved.get("done", 0))
        for count, outputs in in_batches(work, inputs, size, device, start=done):
            for key, tensor in outputs.items():
                parts[key].append(tensor)
            done += count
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
        """The state that an earlier run of this stage kept."""
        return {}

    def _keep(self, state: Callable[[], Tensors], last: bool) -> None:
        """A plain stage keeps nothing."""


Begin = Callable[[str], Stage]
"""Begins the next stage, given its name."""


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
