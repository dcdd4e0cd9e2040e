"""Matrix products at the speed that the processor allows."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

BLOCK = 10
"""`largest` copies rows whose length is not a multiple of this."""
_SHORT_ROW = 40
"""Up to so many values for each one that is wanted, a plain `topk` is as quick."""

Product = Callable[[Tensor], Tensor]
"""... x inputs to ... x outputs."""

_PRIVATE_OPERATORS = ("_linear_pointwise", "_reorder_linear_weight", "_is_mkldnn_bf16_supported")
"""A torch that has dropped any of these gets its public, slower, ones."""
ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and all(
    hasattr(torch.ops.mkldnn, name) for name in _PRIVATE_OPERATORS
)
_USUAL_ROWS = 512
_WORTHWHILE_WEIGHTS = 2**14
_SMALL_PRODUCT = 2**22
"""Up to so many multiplications, a call of oneDNN costs more than it saves."""
_WORTHWHILE_ROWS, _WORTHWHILE_TRAINING_ROWS = 8, 64


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`, through oneDNN where that is faster.

    torch sends float32 products to MKL and convolutions to oneDNN. Only oneDNN uses AVX-512 on AMD processors.
    """
    if torch.compiler.is_exporting():
        return functional.linear(inputs, weight, bias)
    rows = inputs.numel() // inputs.shape[-1]
    training = torch.is_grad_enabled()
    worthwhile = rows >= (_WORTHWHILE_TRAINING_ROWS if training else _WORTHWHILE_ROWS)
    worthwhile &= training or weight.numel() >= _WORTHWHILE_WEIGHTS
    if not (ONEDNN and worthwhile and inputs.is_cpu and inputs.dtype == torch.float32):
        return functional.linear(inputs, weight, bias)
    if not training:
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    pixels = inputs.reshape(1, rows, 1, -1).permute(0, 3, 1, 2)
    # Dilation changes nothing at 1 x 1, but without it a single thread would go back to MKL.
    product = functional.conv2d(pixels, weight[:, :, None, None], bias, dilation=2)
    return product.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], -1)


def frozen(weight: Tensor, bias: Tensor | None = None) -> Product:
    """`functional.linear` with weights that no longer change, and so can be laid out once for the processor."""
    weight = weight.detach()
    bias = None if bias is None else bias.detach()
    plain = partial(functional.linear, weight=weight, bias=bias)
    if not weight.is_cpu or weight.dtype == torch.float64 or weight.numel() < _WORTHWHILE_WEIGHTS:
        return plain
    few_rows = _SMALL_PRODUCT // weight.numel() if weight.dtype == torch.float32 else 0
    if few_rows or not ONEDNN:
        plain = partial(functional.linear, weight=weight.T.contiguous().T, bias=bias)  # the order that suits MKL
    if not ONEDNN:
        return plain
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS)
    few_inputs = few_rows * weight.shape[1]

    def product(inputs: Tensor) -> Tensor:
        if torch.compiler.is_exporting() or inputs.numel() <= few_inputs:
            return plain(inputs)
        return torch.ops.mkldnn._linear_pointwise.default(inputs, packed, bias, "none", [], "")

    return product


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def largest(values: Tensor, count: int, in_order: bool = True) -> tuple[Tensor, Tensor]:
    """`topk` of each row, several times sooner: the largest values lie in the blocks with the largest maxima."""
    if torch.compiler.is_exporting() or values.shape[1] <= _SHORT_ROW * count:
        return values.topk(count, sorted=in_order)
    padding = -values.shape[1] % BLOCK
    if padding:
        values = functional.pad(values, (0, padding), value=-torch.inf)
    blocks = values.unflatten(1, (BLOCK, -1))
    _, best = largest(blocks.amax(1), count, in_order=False)
    candidates = blocks.gather(2, best[:, None].expand(-1, BLOCK, -1)).flatten(1)
    found, places = candidates.topk(count, sorted=in_order)
    return found, best.gather(1, places % count) + blocks.shape[2] * (places // count)
