"""ResNet-18 (He et al., 2016) as a source of patch features. It takes a picture of any size, tile by tile."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from oodflow.encoders.base import Features, Files, FitContext, Inputs, unit
from oodflow.encoders.hub import Origin, Place
from oodflow.encoders.pretrained import (
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    Normaliser,
    PretrainedConfig,
    PretrainedEncoder,
    frozen,
    joined_layers,
)
from oodflow.inputs.frames import Frame
from oodflow.inputs.specs import Detail, Mask, Overview
from oodflow.inputs.view import CELL

RESNET18 = "timm/resnet18.tv_in1k"
_CHANNELS = {1: 64, 2: 128, 3: 256, 4: 512}
_PATCH_LAYERS = (1, 2)
_SMALL_SIDE = 128
_TILE = 1024
_MARGIN = 128
"""A patch depends on no pixel further off than this, so tiles give exactly what the whole picture would."""


class ResNetConfig(PretrainedConfig):
    layers: tuple[int, int] | None
    """The two neighbouring layers that make the patches. Without them the embedding is the last layer's mean."""


class ResNetEncoder(PretrainedEncoder):
    Config = ResNetConfig
    config: ResNetConfig

    def __init__(self, config: ResNetConfig, device: torch.device, files: Files) -> None:
        super().__init__(config, device, files)
        self.picture = Detail() if config.layers else Overview(_SMALL_SIDE, _SMALL_SIDE)
        if config.layers:
            self._stride = 2 ** (config.layers[1] + 1)
            self.mask = Mask(self.picture, self._stride) if config.masked else None
        if not self.is_quantised:
            self.backbone = frozen(_Layers(self.origin.load(_load), config.layers), config.precision, device)

    @classmethod
    def create(cls, space: str, context: FitContext, device: torch.device) -> Self:
        origin = Origin.named(space, lambda source: source or RESNET18)
        origin.load(_load)  # to learn its revision and hash
        layers = _PATCH_LAYERS if context.view.resolution else None
        precision = context.config.precision
        config = ResNetConfig(
            shape=[sum(_CHANNELS[layer] for layer in layers or (4,))],
            layers=layers,
            # In bfloat16 its scores would differ too much between processors.
            precision="float32" if precision == "bfloat16" else precision,
            masked=bool(context.view.mask),
            **origin.identity(),
        )
        return cls(config, device, origin.files)

    @property
    def has_patches(self) -> bool:
        return self.config.layers is not None

    def forward(self, inputs: Inputs) -> Features:
        pixels = inputs[self.picture]
        if not self.has_patches:
            return Features(self.backbone(pixels)[0].float())
        patches = self._patches(pixels)
        return Features(unit(patches.mean((1, 2))), patches, self.visible(inputs))

    def pictures(self, frame: Frame) -> Iterator[np.ndarray]:
        pixels = self.picture.array(frame)
        for down in _tiles(pixels.shape[0]):
            for across in _tiles(pixels.shape[1]):
                yield pixels[None, down.pixels, across.pixels]

    def example_picture(self) -> Tensor:
        return torch.zeros((1, _SMALL_SIDE, _SMALL_SIDE, 3), dtype=torch.uint8)

    def _patches(self, pixels: Tensor) -> Tensor:
        if torch.compiler.is_exporting() or max(pixels.shape[1:3]) <= _TILE:
            return joined_layers(self.backbone(pixels))
        rows = []
        for down in _tiles(pixels.shape[1]):
            row = []
            for across in _tiles(pixels.shape[2]):
                patches = joined_layers(self.backbone(pixels[:, down.pixels, across.pixels]))
                row.append(patches[:, down.own_cells(self._stride), across.own_cells(self._stride)])
            rows.append(torch.cat(row, 2))
        return torch.cat(rows, 1)


class _Tile(NamedTuple):
    """Along one side, the pixels from `start` to `end`, which are run with a margin around them."""

    start: int
    end: int

    @property
    def pixels(self) -> slice:
        return slice(max(0, self.start - _MARGIN), self.end + _MARGIN)

    def own_cells(self, stride: int) -> slice:
        first = self.pixels.start
        return slice((self.start - first) // stride, (self.end - first) // stride)


def _tiles(length: int) -> list[_Tile]:
    count = -(-length // _TILE)
    edges = [CELL * (length // CELL * index // count) for index in range(count + 1)]
    return [_Tile(start, end) for start, end in pairwise(edges)]


def _load(place: Place) -> nn.Module:
    from torchvision.models import resnet18  # takes a second, and an int8 detector never needs it

    with torch.device("meta"):
        model: nn.Module = resnet18()
    model.load_state_dict(safetensors.torch.load(place.file("model.safetensors").read_bytes()), assign=True)
    return model.eval()


class _Layers(nn.Module):
    """torchvision's model up to the last layer that is used, with its batch norms folded into the convolutions."""

    def __init__(self, model: nn.Module, layers: tuple[int, int] | None) -> None:
        super().__init__()
        _fold_batch_norms(model)
        self._gives_patches = layers is not None
        self.normaliser = Normaliser(IMAGENET_MEAN, IMAGENET_DEVIATION)
        self.stem = nn.Sequential(*(model.get_submodule(name) for name in ("conv1", "relu", "maxpool")))
        depth = layers[1] if layers else len(_CHANNELS)
        self.layers = nn.ModuleList(model.get_submodule(f"layer{layer}") for layer in range(1, depth + 1))
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """The last two layers, averaged over 3 x 3 neighbours and on the coarser one's grid. Or the last one's mean."""
        found = [self.stem(self.normaliser(pixels))]
        for layer in self.layers:
            found.append(layer(found[-1]))
        if not self._gives_patches:
            return (unit(found[-1].mean((2, 3))),)
        fine, coarse = (functional.avg_pool2d(each, 3, 1, 1, count_include_pad=False) for each in found[-2:])
        fine = functional.avg_pool2d(fine, 2, ceil_mode=True)  # so that an export can tell that the grids agree
        return fine.permute(0, 2, 3, 1), coarse.permute(0, 2, 3, 1)


def _fold_batch_norms(model: nn.Module) -> None:
    for parent in list(model.modules()):
        for (name, layer), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                parent.add_module(name, fuse_conv_bn_eval(layer, norm))
                parent.add_module(norm_name, nn.Identity())
