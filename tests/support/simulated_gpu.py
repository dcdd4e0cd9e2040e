"""A stand-in for a GPU: tensors that claim to lie on one and obey its rules, while the CPU does their arithmetic.

It finds a tensor on the wrong device, and rounds float16 as a card does. It knows nothing of streams or kernels.
"""

from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
import torchvision.io
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from oodflow.runtimes import device_decoding, devices

_GPU = torch.device("cuda", 0)
_MAY_MIX = {"copy_", "view_as", "expand_as", "__set__", "_has_compatible_shallow_copy_type"}
_SUMMED_IN_FLOAT32 = (torch._convolution, torch.conv2d, functional.linear, functional.scaled_dot_product_attention)


@contextmanager
def simulated_gpu():
    """Within the block, and on this thread, `device="cuda"` works."""
    decode_jpeg = torchvision.io.decode_jpeg
    fork_rng = torch.random.fork_rng
    with pytest.MonkeyPatch.context() as patch, _Rules():
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        patch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=2**32))
        patch.setattr(torch.cuda, "device", lambda _: nullcontext())
        patch.setattr(torch.cuda, "stream", lambda _: nullcontext())
        patch.setattr(torch.cuda, "manual_seed", lambda _: None)
        patch.setattr(torch.random, "fork_rng", lambda *_, **__: fork_rng(devices=[]))
        patch.setattr(devices, "_fault_of", lambda _: None)
        patch.setattr(device_decoding, "_stream", lambda _: None)
        patch.setattr(device_decoding, "_decoding_thread", lambda: SimpleNamespace(submit=_at_once))
        patch.setattr(
            torchvision.io, "decode_jpeg", lambda files, mode, to: [each.to(to) for each in decode_jpeg(files, mode)]
        )
        yield


class _Rules(TorchFunctionMode):
    """A tensor is on the GPU if its storage bears a mark, so a view is wherever its base is."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = getattr(func, "__name__", "")
        if name == "__get__":
            return _attribute(func, args[0])
        if name in ("to", "cpu"):
            return _moved(name, args[0], args[1:], kwargs)
        if name == "pin_memory":
            return args[0]
        if name == "_parse_to":
            return func(*args, **kwargs)
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        on_gpu = any(map(_is_on_gpu, tensors))
        if on_gpu:
            _check(name, args, tensors)
        kwargs.pop("pin_memory", None)
        if kwargs.get("device") is not None:
            on_gpu = torch.device(kwargs["device"]).type == "cuda"
            kwargs["device"] = "cpu" if on_gpu else kwargs["device"]
        if func in _SUMMED_IN_FLOAT32 and {each.dtype for each in tensors} == {torch.float16}:
            args, kwargs = tree_map_only(Tensor, Tensor.float, (args, kwargs))
            made = func(*args, **kwargs).half()
        else:
            made = func(*args, **kwargs)
        if on_gpu and name not in _MAY_MIX and name != "tolist":
            tree_map_only(Tensor, _marked, made)
        return made


def _attribute(getter, tensor):
    found = getter(tensor)
    if not _is_on_gpu(tensor):
        return found
    claims = {"device": _GPU, "is_cuda": True, "is_cpu": False}
    return claims.get(getter.__self__.__name__, _marked(found) if isinstance(found, Tensor) else found)


def _moved(name, tensor, args, kwargs):
    device = torch.device("cpu") if name == "cpu" else kwargs.pop("device", None)
    dtype = kwargs.pop("dtype", None)
    for each in args:
        if isinstance(each, Tensor):
            device = _GPU if _is_on_gpu(each) else each.device
            dtype = each.dtype
        elif isinstance(each, torch.dtype):
            dtype = each
        elif isinstance(each, str | torch.device):
            device = each
    on_gpu = _is_on_gpu(tensor) if device is None else torch.device(device).type == "cuda"
    kwargs["copy"] = kwargs.get("copy", False) or on_gpu != _is_on_gpu(tensor)
    moved = tensor.to(dtype or tensor.dtype, **kwargs)
    return _marked(moved) if on_gpu else moved


def _check(name, args, tensors):
    """Raises what no handler in the library catches."""
    assert name not in ("numpy", "__array__"), "a tensor on the GPU was given to NumPy"
    if name in _MAY_MIX:
        return
    if name in ("__getitem__", "__setitem__"):  # indices may lie on the host
        tensors = [each for each in (args[0], *args[2:]) if isinstance(each, Tensor)]
    strays = [each for each in tensors if not _is_on_gpu(each) and (each.ndim or name == "stack")]
    assert not strays, f"{name} was given tensors on two devices"


def _is_on_gpu(tensor):
    return tensor.layout == torch.strided and hasattr(tensor.untyped_storage(), "on_gpu")


def _marked(tensor):
    tensor.untyped_storage().on_gpu = True
    return tensor


def _at_once(work, *arguments):
    done = Future()
    done.set_result(work(*arguments))
    return done
