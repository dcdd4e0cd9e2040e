"""Turning frames into batches of tensors, each of one shape."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from oodflow.inputs.frames import Frame
from oodflow.inputs.specs import InputSpec


def by_shape(frames: Sequence[Frame], specs: Iterable[InputSpec]) -> list[list[int]]:
    """The rows of the frames that can share a batch."""
    specs = list(specs)
    groups = defaultdict(list)
    for row, frame in enumerate(frames):
        groups[tuple(spec.size(frame) for spec in specs)].append(row)
    return list(groups.values())


def stacked(frames: Sequence[Frame], specs: Iterable[InputSpec], device: torch.device) -> dict[InputSpec, Tensor]:
    """Frames of one shape, as a tensor on the device for each input."""
    return {spec: on_device(np.stack([spec.array(frame) for frame in frames]), device) for spec in specs}


def on_device(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor
