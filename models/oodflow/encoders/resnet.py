"""torchvision's ResNet-18. Its middle layers still see texture, and it can take a picture of any size, tile by tile."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from oodflow.encoders.base import Settings
from oodflow.encoders.features import Features
from oodflow.encoders.hub import Origin
from oodflow.encoders.pretrained import IMAGENET_DEVIATION, IMAGENET_MEAN, PretrainedEncoder, joined_layers, unit
from oodflow.images.frames import Frame, stretched
from oodflow.images.view import CELL, View
from oodflow.plan import Plan

_TORCHVISION_WEIGHTS = "timm/resnet18.tv_in1k"
_SMALL_SIDE = 128
_TILE_CELLS = 64
_MARGIN_CELLS = 8
"""A patch depends on no pixel further off than this, so tiles give exactly what the whole picture would."""


class ResNetEncoder(PretrainedEncoder):
    has_patches = True

    def __init__(self, name: str, device: torch.device, stored: Settings | None) -> None:
        super().__init__(name, device, stored)
        self._origin = Origin.of(name, _TORCHVISION_WEIGHTS, stored)
        self.use(self._origin.load(_Layers), IMAGENET_MEAN, IMAGENET_DEVIATION)

    def choose(self, training: list[Frame], plan: Plan, view: View) -> Settings:
        return self._origin.settings() | {"shape": [384 if view.resolution else 512], "detailed": bool(view.resolution)}

    def encode(self, frames: list[Frame]) -> Features:
        if not self.settings["detailed"]:
            inputs = self.inputs(stretched(frames, _SMALL_SIDE, _SMALL_SIDE))
            return Features(unit(self.runtime(inputs, to_the_end=True).mean((2, 3))))
        grids = [self._patches(frame.in_detail()) for frame in frames]
        return Features(unit(torch.stack([grid.mean((0, 1)) for grid in grids])), grids)

    def _patches(self, pixels: np.ndarray) -> Tensor:
        rows, columns = (side // CELL for side in pixels.shape[:2])
        grid = torch.empty(rows, columns, self.settings["features"], device=self.device)
        for (down, own_rows, kept_rows), (across, own_columns, kept_columns) in product(_tiles(rows), _tiles(columns)):
            layers = self.runtime(self.inputs(np.stack([pixels[down, across]])))
            kept = [layer[0].permute(1, 2, 0)[kept_rows, kept_columns] for layer in layers]
            grid[own_rows, own_columns] = joined_layers(kept)
        return grid


def _tiles(cells: int) -> Iterator[tuple[slice, slice, slice]]:
    """Along one side, for each tile: its pixels with their margin, its own cells, and where those lie in the tile."""
    count = -(-cells // _TILE_CELLS)
    for index in range(count):
        start, end = cells * index // count, cells * (index + 1) // count
        first = max(0, start - _MARGIN_CELLS)
        yield slice(first * CELL, (end + _MARGIN_CELLS) * CELL), slice(start, end), slice(start - first, end - first)


class _Layers(nn.Module):
    def __init__(self, origin: Origin) -> None:
        from torchvision.models import resnet18  # takes a second, and `pixel-ae` alone never needs it

        super().__init__()
        with torch.device("meta"):
            self.net = resnet18()
        self.net.load_state_dict(safetensors.torch.load(origin.file("model.safetensors").read_bytes()), assign=True)

    def forward(self, inputs: Tensor, to_the_end: bool = False) -> Tensor | list[Tensor]:
        """The second and third layers, each averaged over 3 x 3 neighbours, on the third's grid. Or the last layer."""
        net = self.net
        second = net.layer2(net.layer1(net.maxpool(net.relu(net.bn1(net.conv1(inputs))))))
        third = net.layer3(second)
        if to_the_end:
            return net.layer4(third)
        second, third = (functional.avg_pool2d(layer, 3, 1, 1, count_include_pad=False) for layer in (second, third))
        return [functional.avg_pool2d(second, 2), third]
