"""Training a flow's couplings through torch.compile, which is five times as fast and needs a C++ compiler."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.fx.experimental.proxy_tensor import make_fx

from oodflow.flows.pcf.flow import Flow

_GRAPHS: dict[tuple, Callable] = {}


class _Compiled(nn.Module):
    """Layers of one shape share a graph, so depth costs no compile time."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer, self._weights = layer, dict(layer.named_parameters())

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        key = tuple(each.shape for each in (*inputs, *self._weights.values()))
        if key not in _GRAPHS:
            traced = make_fx(lambda weights, inputs: functional_call(self.layer, weights, inputs))
            weights = {name: weight.detach() for name, weight in self._weights.items()}
            _GRAPHS[key] = torch.compile(traced(weights, tuple(each.detach() for each in inputs)), dynamic=False)
        return _GRAPHS[key](self._weights, tuple(each.contiguous() for each in inputs))


@contextmanager
def compiled(flow: Flow) -> Iterator[None]:
    plain = flow.couplings
    flow.couplings = nn.ModuleList(map(_Compiled, plain))
    try:
        yield
    finally:
        flow.couplings = plain
