"""A frozen pretrained network, on its device and in its precision."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from oodflow.plan import Precision
from oodflow.runtimes import cores, reduced

_Row = TypeVar("_Row")
_Done = TypeVar("_Done")
_CACHED_ROWS = 4
"""So few that their activations stay in the processor's cache."""


class Runtime:
    """Not a module, so that the network's weights stay out of a stored detector."""

    def __init__(self, network: nn.Module, device: torch.device) -> None:
        self.device = device
        self._network = network.eval().requires_grad_(False).to(device)

    def __call__(self, inputs: Tensor, **options: Any) -> Any:
        return self._network(inputs, **options)

    def prepare(self, precision: Precision) -> None:
        reduced.convert(self._network, precision)

    def share(self, work: Callable[[list[_Row]], _Done], rows: list[_Row]) -> list[_Done]:
        """`work`, which runs the network, on slices of `rows`."""
        if self.device.type == "cuda":
            return [work(rows)]
        return cores.side_by_side(work, rows, _CACHED_ROWS, rows_a_thread=1 / 8)
