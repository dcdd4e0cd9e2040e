"""Turning frames into batches of tensors, each of one shape."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from oodflow.inputs.frames import Frame, Size, resizes_height_first
from oodflow.inputs.specs import Detail, InputSpec, Overview

_MOST_THREADS = 8


def by_shape(frames: Sequence[Frame], specs: Iterable[InputSpec]) -> list[list[int]]:
    """The rows of the frames that can share a batch."""
    specs = list(specs)
    groups = defaultdict(list)
    for row, frame in enumerate(frames):
        resident_shapes = tuple(each.shape for each in frame.resident or ())
        groups[tuple(spec.size(frame) for spec in specs), resident_shapes].append(row)
    return list(groups.values())


def stacked(frames: Sequence[Frame], specs: Iterable[InputSpec], device: torch.device) -> dict[InputSpec, Tensor]:
    """Frames of one shape, as a tensor on the device for each input."""
    # A GPU would wait for one thread's resizing.
    each = _resizing_threads().map if device.type == "cuda" and len(frames) > _MOST_THREADS else map
    tensors: dict[InputSpec, Tensor] = {}
    for spec in specs:
        if frames[0].resident and isinstance(spec, Overview | Detail):
            pixels = torch.stack([frame.resident[isinstance(spec, Detail)] for frame in frames if frame.resident])
            width, height = spec.size(frames[0])
            is_ready = pixels.shape[1:3] == (height, width)
            tensors[spec] = (
                pixels if is_ready else resized_on_device(pixels.permute(0, 3, 1, 2).float(), (width, height))
            )
        else:
            tensors[spec] = on_device(np.stack(list(each(spec.array, frames))), device)
    return tensors


def resized_on_device(levels: Tensor, size: Size) -> Tensor:
    """Floats, N x 3 x H x W, to uint8 N x height x width x 3, with Pillow's bicubic filter.

    It rounds after each axis, as Pillow did for the images of the fit. A fixed camera's scores notice half a level.
    """
    height, width = levels.shape[2:]
    halfway = (size[1], width) if resizes_height_first((width, height), size) else (height, size[0])
    for shape in (halfway, size[::-1]):
        if levels.shape[2:] != shape:
            levels = functional.interpolate(levels, shape, mode="bicubic", antialias=True)
            levels = levels.add_(0.5).floor_().clamp_(0, 255)
    return levels.byte().permute(0, 2, 3, 1).contiguous()


def on_device(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor


@cache
def _resizing_threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(torch.get_num_threads(), _MOST_THREADS))
