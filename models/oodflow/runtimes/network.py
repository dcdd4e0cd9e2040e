"""A frozen pretrained network, on its device and in its precision."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from oodflow.runtimes import cores, graphs

if TYPE_CHECKING:
    import onnx

_Row = TypeVar("_Row")
_Done = TypeVar("_Done")
_CACHED_ROWS = 4
"""So few that their activations stay in the processor's cache."""


class Runtime:
    """Runs a network from uint8 N x H x W x 3 to a tuple of tensors: in torch, or as a stored graph in OpenVINO.

    It is not a module, so that the network's weights stay out of a stored detector.
    """

    def __init__(self, load: Callable[[], nn.Module], device: torch.device) -> None:
        self.device, self._load = device, load
        self.graph: bytes | None = None

    @cached_property
    def network(self) -> nn.Module:
        return self._load().eval().requires_grad_(False).to(self.device)

    def __call__(self, pixels: np.ndarray) -> tuple[Tensor, ...]:
        if self.graph is None:
            return tuple(self.network(on_device(pixels, self.device)))
        outputs = zip(*(self._run(image[None]) for image in pixels), strict=True)
        return tuple(torch.from_numpy(np.concatenate(parts)).to(self.device) for parts in outputs)

    def adopt(self, graph: bytes, usual_shape: Sequence[int]) -> None:
        """From now on the graph runs, on the CPU, and torch's network is not needed."""
        self.graph, self._run = graph, graphs.Graph(graph, usual_shape)
        self.__dict__.pop("network", None)

    def as_onnx(self, example: np.ndarray, any_size: bool) -> "onnx.ModelProto":
        """For one image."""
        if self.graph is not None:
            import onnx

            return onnx.load_from_string(self.graph)
        return graphs.exported(self.network, [on_device(example, self.device)], [(1, 2)] if any_size else ())

    def quantised(self, example: np.ndarray, any_size: bool, images: Iterable[np.ndarray]) -> bytes:
        from oodflow.runtimes.quantising import quantised

        return quantised(self.as_onnx(example, any_size), images)

    def share(self, work: Callable[[list[_Row]], _Done], rows: list[_Row]) -> list[_Done]:
        """`work`, which runs the network, on slices of `rows`."""
        if self.device.type == "cuda":
            return [work(rows)]
        return cores.side_by_side(work, rows, _CACHED_ROWS, rows_a_thread=1 / 8)


def on_device(pixels: np.ndarray, device: torch.device) -> Tensor:
    levels = torch.from_numpy(pixels if pixels.flags.writeable else pixels.copy())
    return levels.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else levels
