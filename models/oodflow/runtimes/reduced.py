"""A frozen backbone's dense layers and attention, in the precision that its detector was fitted in.

Hardware without a precision rounds in the same places and multiplies in float32: as right, but no faster.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from oodflow.config import Precision
from oodflow.runtimes.linear import ONEDNN, Product, frozen

_ATTENTION = "oodflow_bfloat16"


def convert(model: Any, precision: Precision) -> None:
    """Layer norms, activations and the residual stream stay in float32."""
    for layer in model.modules():
        if type(layer) is nn.Linear:
            layer.forward = product(layer.weight, layer.bias, precision)  # type: ignore[assignment]
    if precision != "float32" and model._supports_attention_backend:
        from transformers import AttentionInterface

        AttentionInterface.register(_ATTENTION, _attention)
        model.set_attn_implementation(_ATTENTION)


def product(weight: Tensor, bias: Tensor | None, precision: Precision) -> Product:
    """`functional.linear` with these weights, from float32 to float32."""
    if precision == "int8":
        return _Int8(weight, weight.new_zeros(len(weight)) if bias is None else bias)
    if precision == "float32":
        return frozen(weight, bias)
    kind = _bfloat16_on(weight.device)
    multiply = frozen(*(each if each is None else each.bfloat16().to(kind) for each in (weight, bias)))  # type: ignore[arg-type]
    return lambda inputs: multiply(inputs.bfloat16().to(kind)).bfloat16().float()


class _Int8:
    """The int8 of release 0.1.0, in which each token spreads its own range over the levels.

    Floats multiply the whole numbers exactly, and the steps keep that release's order: one rounding that fell the other
    way would spread through all later layers.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        pairs = functional.pad(weight, (0, weight.shape[1] % 2)).unflatten(1, (-1, 2))
        self._scales = torch.maximum(weight.abs().amax(1), pairs.sum(2).abs().amax(1)).clamp(min=1e-30) / 127
        levels = (weight / self._scales[:, None]).round()
        self._multiply, self._sums, self._bias = frozen(levels), levels.sum(1) * self._scales, bias

    def __call__(self, inputs: Tensor) -> Tensor:
        low, high = inputs.amin(-1, keepdim=True), inputs.amax(-1, keepdim=True)
        middle, step = low.lerp(high, 0.5), ((high - low) / 253).clamp(min=1e-30)
        sums = self._multiply((inputs - middle).div_(step).round_().add_(128)).mul_(self._scales)
        return sums.mul_(step).addcmul_(middle.sub(step, alpha=128), self._sums).add_(self._bias)


def _attention(
    _: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scaling: float | None = None,
    **__: Any,
) -> tuple[Tensor, None]:
    kind, dense = _bfloat16_on(query.device), torch.contiguous_format
    key = key - key.mean(-2, keepdim=True)  # changes no weight, and keeps more digits
    query, key, value = (each.to(torch.bfloat16, memory_format=dense).to(kind) for each in (query, key, value))
    logits = (query.mul_(scaling or query.shape[-1] ** -0.5) @ key.mT).bfloat16()
    weights = (logits if mask is None else logits + mask).softmax(-1)
    return (weights.to(kind) @ value).bfloat16().transpose(1, 2).to(torch.float32, memory_format=dense), None


@cache
def _bfloat16_on(device: torch.device) -> torch.dtype:
    """What bfloat16 numbers are multiplied as."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = ONEDNN and torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.bfloat16 if native else torch.float32
