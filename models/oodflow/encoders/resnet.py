"""torchvision's ResNet-18. Its middle layers still see texture, and it can take a picture of any size, tile by tile."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from oodflow.config import FitConfig
from oodflow.encoders.base import Files, Settings
from oodflow.encoders.features import Features
from oodflow.encoders.hub import Place
from oodflow.encoders.pretrained import (
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    Normaliser,
    PretrainedEncoder,
    joined_layers,
    precision_settings,
    unit,
)
from oodflow.inputs.frames import Frame, stretched
from oodflow.inputs.view import CELL, View
from oodflow.runtimes.network import Runtime

_SMALL_SIDE = 128
_NORM_EPSILON = 1e-5
_TILE_CELLS = 64
_MARGIN_CELLS = 8
"""A patch depends on no pixel further off than this, so tiles give exactly what the whole picture would."""


class ResNetEncoder(PretrainedEncoder):
    has_patches = True
    usual_source = "timm/resnet18.tv_in1k"

    def __init__(self, name: str, device: torch.device, stored: Settings | None, files: Files | None = None) -> None:
        super().__init__(name, device, stored, files)
        self.runtime = Runtime(self._network, device)

    def choose(self, training: list[Frame], plan: FitConfig, view: View) -> Settings:
        self.origin.load(_Weights)  # to learn its revision and hash
        own = {"shape": [384 if view.resolution else 512], "detailed": bool(view.resolution)}
        # In bfloat16 its scores would differ too much between processors.
        return self.origin.settings() | own | precision_settings("int8" if plan.precision == "int8" else "float32")

    def encode(self, frames: list[Frame]) -> Features:
        if not self.settings["detailed"]:
            return self.features_of(self.runtime(stretched(frames, _SMALL_SIDE, _SMALL_SIDE)))
        return _with_means([self._patches(frame.in_detail()) for frame in frames])

    def features_of(self, outputs: Sequence[Tensor]) -> Features:
        return _with_means(list(joined_layers(outputs))) if self.settings["detailed"] else Features(outputs[0])

    def pictures(self, frame: Frame) -> Iterator[np.ndarray]:
        if not self.settings["detailed"]:
            return iter([stretched([frame], _SMALL_SIDE, _SMALL_SIDE)])
        rows, columns = (_tiles(side // CELL) for side in frame.in_detail().shape[:2])
        return (frame.in_detail()[None, down[0], across[0]] for down, across in product(rows, columns))

    def example(self) -> tuple[np.ndarray, bool]:
        return np.zeros((1, _SMALL_SIDE, _SMALL_SIDE, 3), np.uint8), self.settings["detailed"]

    def _network(self) -> nn.Module:
        return _Layers(self.origin.load(_Weights).tensors, self.settings["detailed"])

    def _patches(self, pixels: np.ndarray) -> Tensor:
        rows, columns = (side // CELL for side in pixels.shape[:2])
        grid = torch.empty(rows, columns, self.settings["features"], device=self.device)
        for (down, own_rows, kept_rows), (across, own_columns, kept_columns) in product(_tiles(rows), _tiles(columns)):
            layers = self.runtime(pixels[None, down, across])
            grid[own_rows, own_columns] = joined_layers([each[0, kept_rows, kept_columns] for each in layers])
        return grid


def _with_means(grids: list[Tensor]) -> Features:
    return Features(unit(torch.stack([grid.mean((0, 1)) for grid in grids])), grids)


def _tiles(cells: int) -> Iterator[tuple[slice, slice, slice]]:
    """Along one side, for each tile: its pixels with their margin, its own cells, and where those lie in the tile."""
    count = -(-cells // _TILE_CELLS)
    for index in range(count):
        start, end = cells * index // count, cells * (index + 1) // count
        first = max(0, start - _MARGIN_CELLS)
        yield slice(first * CELL, (end + _MARGIN_CELLS) * CELL), slice(start, end), slice(start - first, end - first)


class _Weights(nn.Module):
    """The file's tensors. Those that were learned are its parameters, by which it is recognised."""

    def __init__(self, place: Place) -> None:
        super().__init__()
        self.tensors = safetensors.torch.load(place.file("model.safetensors").read_bytes())
        self.learned = nn.ParameterList(each for key, each in self.tensors.items() if key.endswith(("weight", "bias")))


class _Layers(nn.Module):
    """Built here, and not by torchvision, which takes a second to import. It ends at the last layer that is used."""

    def __init__(self, tensors: dict[str, Tensor], detailed: bool) -> None:
        super().__init__()
        self._detailed = detailed
        self.normaliser = Normaliser(IMAGENET_MEAN, IMAGENET_DEVIATION)
        self.stem = _folded(tensors, "conv1", "bn1", stride=2)
        self.layers = nn.ModuleList(
            nn.Sequential(*(_Block(tensors, f"layer{layer}.{block}") for block in (0, 1)))
            for layer in range(1, 4 if detailed else 5)
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """The second and third layers, each averaged over 3 x 3 neighbours, on the third's grid. Or the last's mean."""
        found = [functional.max_pool2d(self.stem(self.normaliser(pixels)).relu_(), 3, 2, 1)]
        for layer in self.layers:
            found.append(layer(found[-1]))
        if not self._detailed:
            return (unit(found[-1].mean((2, 3))),)
        second, third = (functional.avg_pool2d(each, 3, 1, 1, count_include_pad=False) for each in found[-2:])
        second = functional.avg_pool2d(second, 2, ceil_mode=True)  # so that an export can tell that the grids agree
        return second.permute(0, 2, 3, 1), third.permute(0, 2, 3, 1)


class _Block(nn.Module):
    def __init__(self, tensors: dict[str, Tensor], name: str) -> None:
        super().__init__()
        shrinks = f"{name}.downsample.0.weight" in tensors
        self.first = _folded(tensors, f"{name}.conv1", f"{name}.bn1", stride=1 + shrinks)
        self.second = _folded(tensors, f"{name}.conv2", f"{name}.bn2", stride=1)
        self.skip = _folded(tensors, f"{name}.downsample.0", f"{name}.downsample.1", 2) if shrinks else nn.Identity()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.second(self.first(inputs).relu_()).add_(self.skip(inputs)).relu_()


def _folded(tensors: dict[str, Tensor], convolution: str, norm: str, stride: int) -> nn.Conv2d:
    """A convolution and the batch norm after it, as one."""
    weight = tensors[f"{convolution}.weight"]
    statistics = (tensors[f"{norm}.running_mean"], tensors[f"{norm}.running_var"], _NORM_EPSILON)
    outputs, inputs, side, _ = weight.shape
    layer = nn.Conv2d(inputs, outputs, side, stride, side // 2, device="meta")
    layer.weight, layer.bias = nn.utils.fuse_conv_bn_weights(
        weight, None, *statistics, tensors[f"{norm}.weight"], tensors[f"{norm}.bias"]
    )
    return layer.to(memory_format=torch.channels_last)
