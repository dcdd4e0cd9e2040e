"""Matrix products at the speed that the processor allows."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WORTHWHILE_ROWS, _WORTHWHILE_TRAINING_ROWS = 8, 64
_ONEDNN_IS_FASTER = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`, through oneDNN where that is faster.

    torch sends float32 products to MKL and convolutions to oneDNN. Only oneDNN uses AVX-512 on AMD processors.
    """
    rows, training = inputs.numel() // inputs.shape[-1], torch.is_grad_enabled()
    worthwhile = rows >= (_WORTHWHILE_TRAINING_ROWS if training else _WORTHWHILE_ROWS)
    if not (_ONEDNN_IS_FASTER and worthwhile and inputs.is_cpu and inputs.dtype == torch.float32):
        return functional.linear(inputs, weight, bias)
    if not training:
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    pixels = inputs.reshape(1, rows, 1, -1).permute(0, 3, 1, 2)
    # Dilation changes nothing at 1 x 1, but without it a single thread would go back to MKL.
    product = functional.conv2d(pixels, weight[:, :, None, None], bias, dilation=2)
    return product.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], -1)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
