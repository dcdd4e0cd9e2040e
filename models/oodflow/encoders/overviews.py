"""The overviews of a few frames, as tensors of whatever size an encoder or a signal asks for."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from oodflow.inputs.frames import Frame, stretched
from oodflow.runtimes.network import on_device


@dataclass
class Overviews:
    """Each size is made once. An export learns from `pictures` and `masks` what to make, and fills them itself."""

    frames: list[Frame]
    device: torch.device
    pictures: dict[tuple[int, int], Tensor] = field(default_factory=dict)
    masks: dict[tuple[int, int], Tensor] = field(default_factory=dict)

    def levels(self, height: int, width: int) -> Tensor:
        """uint8 N x H x W x 3."""
        if (height, width) not in self.pictures:
            self.pictures[height, width] = on_device(stretched(self.frames, height, width), self.device)
        return self.pictures[height, width]

    def images(self, height: int, width: int) -> Tensor:
        return as_images(self.levels(height, width))

    def visible(self, rows: int, columns: int) -> Tensor:
        """N x rows x columns: whether each cell holds anything that the mask shows."""
        if (rows, columns) not in self.masks:
            cells = np.stack([frame.visible_cells(rows, columns) for frame in self.frames])
            self.masks[rows, columns] = on_device(cells, self.device)
        return self.masks[rows, columns]


def as_images(levels: Tensor) -> Tensor:
    """uint8 N x H x W x 3 to floats in [0, 1], N x 3 x H x W."""
    return levels.permute(0, 3, 1, 2) / 255
