"""A frozen backbone's dense layers and attention, in the precision that its detector was fitted in.

Hardware without a precision rounds in the same places and multiplies in float32: as right, but no faster.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from oodflow.config import Precision
from oodflow.runtimes.linear import ONEDNN, Product, frozen

_ATTENTION = "oodflow_bfloat16"


def convert(model: Any, precision: Precision) -> None:
    """To float32 or bfloat16. Layer norms, activations and the residual stream stay in float32."""
    for layer in model.modules():
        if type(layer) is nn.Linear:
            layer.forward = product(layer.weight, layer.bias, precision)  # type: ignore[assignment]
    if precision != "float32":
        round_attention(model)


def round_attention(model: Any) -> None:
    if model._supports_attention_backend:
        from transformers import AttentionInterface

        AttentionInterface.register(_ATTENTION, _attention)
        model.set_attn_implementation(_ATTENTION)


def product(weight: Tensor, bias: Tensor | None, precision: Precision) -> Product:
    """`functional.linear` with these weights, from float32 to float32."""
    if precision == "float32":
        return frozen(weight, bias)
    kind = _bfloat16_on(weight.device)
    multiply = frozen(weight.bfloat16().to(kind), None if bias is None else bias.bfloat16().to(kind))
    return lambda inputs: multiply(inputs.bfloat16().to(kind)).bfloat16().float()


def _attention(
    _: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scaling: float | None = None,
    **__: Any,
) -> tuple[Tensor, None]:
    kind = _bfloat16_on(query.device)
    dense = torch.contiguous_format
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
