"""A frozen backbone's dense layers and attention, in the precision that its detector was fitted in.

Hardware without a precision rounds in the same places and multiplies in float32: as right, but no faster.
"""

import threading
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from oodflow.plan import Precision
from oodflow.runtimes.linear import ONEDNN, Product, frozen

_ATTENTION = "oodflow_bfloat16"
_last = threading.local()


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
    """Each token spreads its own range over the levels, so nothing is clipped, however strange the image."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        levels, scales = _weight_levels(weight)
        self._bias, self._sums = bias, levels.sum(1) * scales
        if weight.is_cpu and _has_int8():
            self._multiply = _integer_product(levels, scales)
        else:
            in_floats = frozen(levels * scales[:, None], None)
            self._multiply = lambda inputs: in_floats(inputs.float())

    def __call__(self, inputs: Tensor) -> Tensor:
        levels, low, step = _quantised(inputs)
        return self._multiply(levels).mul_(step).addcmul_(low, self._sums).add_(self._bias)


def _weight_levels(weight: Tensor) -> tuple[Tensor, Tensor]:
    """weight = scales * levels, where no two paired levels of one sign pass 128 together.

    Without VNNI, a processor adds the products of each pair in 16 bits, and more would overflow.
    """
    pairs = functional.pad(weight, (0, weight.shape[1] % 2)).unflatten(1, (-1, 2))
    scales = torch.maximum(weight.abs().amax(1), pairs.sum(2).abs().amax(1)).clamp(min=1e-30) / 127
    return (weight / scales[:, None]).round(), scales


def _quantised(inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """inputs = low + step * levels. The last is remembered, since query, key and value have one input."""
    if getattr(_last, "inputs", None) is not inputs:
        low, high = inputs.amin(-1, keepdim=True), inputs.amax(-1, keepdim=True)
        middle, step = low.lerp(high, 0.5), high.sub_(low).div_(253).clamp_(min=1e-30)
        # torch casts fast only to signed bytes, and oneDNN multiplies fast only unsigned ones.
        levels = (inputs - middle).div_(step).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(128)
        _last.inputs, _last.found = inputs, (levels, middle.sub_(step, alpha=128), step)
    return _last.found


def _integer_product(levels: Tensor, scales: Tensor) -> Product:
    packed, zeros = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None), torch.zeros_like(scales).long()
    return lambda inputs: torch.ops.onednn.qlinear_pointwise.default(
        inputs, 1.0, 0, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )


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


@cache
def _has_int8() -> bool:
    """Whether oneDNN is exact at the largest pairs that `_weight_levels` gives, and so pairs them as it does."""
    if not ONEDNN:
        return False
    first = torch.randint(1, 128, (64, 32), generator=torch.Generator().manual_seed(0))
    levels = torch.stack([first, 128 - first], 2).flatten(1)
    found = _integer_product(levels, torch.ones(64))(torch.full((64, 64), 255).byte())
    return bool((found == 255 * levels.sum(1)).all())
