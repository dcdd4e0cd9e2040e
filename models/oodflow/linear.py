"""Matrix products at the speed that the processor allows."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WORTHWHILE_ROWS = 64


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`, as a 1 x 1 convolution where that is faster.

    torch sends float32 products to MKL and convolutions to oneDNN. Only oneDNN uses AVX-512 on AMD processors.
    """
    rows = inputs.numel() // inputs.shape[-1]
    if not (inputs.is_cpu and inputs.dtype == torch.float32 and rows >= _WORTHWHILE_ROWS and _HAS_AVX512):
        return functional.linear(inputs, weight, bias)
    pixels = inputs.reshape(1, rows, 1, -1).permute(0, 3, 1, 2)
    product = functional.conv2d(pixels, weight[:, :, None, None], bias)
    return product.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], -1)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
