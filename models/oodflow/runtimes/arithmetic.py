"""Keeping arithmetic and random numbers repeatable, whatever the host program has set."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from oodflow.runtimes.cores import survive_fork

_PRODUCTS = (functional.linear, torch.addmm, torch.matmul, Tensor.matmul, Tensor.__matmul__, torch.einsum, torch.cdist)
_FULL = ("ieee", "none")


class _FullPrecision(TorchFunctionMode):
    """Keeps float32 arithmetic in full on one thread, and leaves the flags of the process alone."""

    def __init__(self, widen_products: bool) -> None:
        super().__init__()
        self._widen_products = widen_products

    def __torch_function__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if func is functional.conv2d and args[0].is_cuda and not kwargs:
            return _convolution(*args)
        if func is functional.conv_transpose2d and args[0].is_cuda and not kwargs:
            return _transposed_convolution(*args)
        if self._widen_products and func in _PRODUCTS:
            return _in_float64(func, args, kwargs or {})
        return func(*args, **(kwargs or {}))


def _convolution(
    images: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    if isinstance(padding, str):
        return _in_float64(functional.conv2d, (images, weight, bias, stride, padding, dilation, groups), {})
    return torch._convolution(
        images, weight, bias, _pair(stride), _pair(padding), _pair(dilation), False, (0, 0), groups, **_CUDNN
    )


def _transposed_convolution(
    images: Tensor, weight: Tensor, bias: Any, stride: Any, padding: Any, extra: Any, groups: int, dilation: Any
) -> Tensor:
    return torch._convolution(
        images, weight, bias, _pair(stride), _pair(padding), _pair(dilation), True, _pair(extra), groups, **_CUDNN
    )


_CUDNN: dict[str, Any] = {"benchmark": False, "deterministic": True, "cudnn_enabled": True, "allow_tf32": False}


def _pair(value: Any) -> Any:
    return (value, value) if isinstance(value, int) else value


def _in_float64(func: Callable[..., Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
    """A product has no switch of its own, but no flag reaches float64."""

    def is_float32(value: Any) -> bool:
        return isinstance(value, Tensor) and value.dtype == torch.float32

    if not any(map(is_float32, args)):
        return func(*args, **kwargs)
    widened = [each.double() if is_float32(each) else each for each in args]
    return func(
        *widened, **{name: each.double() if is_float32(each) else each for name, each in kwargs.items()}
    ).float()


@contextmanager
def exact_arithmetic(device: torch.device) -> Iterator[None]:
    """By default cuDNN rounds convolutions to TF32, and a host program may allow it for products, or autocast them.

    Any of these would make a score depend on where it is computed. This holds for the calling thread alone.
    """
    survive_fork()
    backend: Any = torch.backends.cuda if device.type == "cuda" else torch.backends.mkldnn
    loose_products = backend.matmul.fp32_precision not in _FULL
    with ExitStack() as stack:
        stack.enter_context(torch.autocast(device.type, enabled=False))
        if loose_products or device.type == "cuda":
            stack.enter_context(_FullPrecision(loose_products))
        yield


@contextmanager
def with_autograd() -> Iterator[None]:
    """A host program that only runs models may have turned gradients off, and no network could then be trained."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch for the block, and leave the caller's random state as it was. A GPU becomes the current one."""
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[device] if device.type == "cuda" else []))
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
            torch.cuda.manual_seed(seed)
        yield
