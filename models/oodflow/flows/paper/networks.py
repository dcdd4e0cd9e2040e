"""The paper's two vector fields, from one time or N times, and N x width points, to velocities. A new one is zero."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from oodflow.extras import import_extra

_MULTIPLES = (1, 2, 2, 2)
_ATTENTION_SIDE = 16


def new_field(shape: list[int], width: int) -> nn.Module:
    """Features shaped as channels x side x side get the U-Net, and plain vectors the skip network."""
    return UNet(shape, width) if len(shape) == 3 else SkipNetwork(shape[0], width)


class UNet(nn.Module):
    """Two residual blocks a level, and one head of attention in the middle and at the level nearest above 16 x 16."""

    def __init__(self, shape: list[int], width: int) -> None:
        super().__init__()
        self._shape = channels, side, _ = shape
        levels = [level for level in range(len(_MULTIPLES)) if side % 2**level == 0]
        kinds = ["Attn" if 2**level == max(1, side // _ATTENTION_SIDE) else "" for level in levels]
        self.network = import_extra("diffusers", "research").UNet2DModel(
            in_channels=channels,
            out_channels=channels,
            block_out_channels=[width * _MULTIPLES[level] for level in levels],
            down_block_types=[f"{kind}DownBlock2D" for kind in kinds],
            up_block_types=[f"{kind}UpBlock2D" for kind in reversed(kinds)],
            attention_head_dim=None,
            norm_num_groups=math.gcd(32, width // 4),
        )
        _zero(self.network.conv_out)

    def forward(self, time: Tensor, points: Tensor) -> Tensor:
        return self.network(points.view(-1, *self._shape), time.flatten()).sample.flatten(1)


class SkipNetwork(nn.Module):
    """Five hidden layers with Swish, time as one more input, and skips from layer 1 to 5 and from 2 to 4."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(nn.Linear(inputs, width) for inputs in (features + 1, *[width] * 4))
        self.last = nn.Linear(width, features)
        _zero(self.last)

    def forward(self, time: Tensor, points: Tensor) -> Tensor:
        def layer(number: int, inputs: Tensor) -> Tensor:
            return functional.silu(self.hidden[number - 1](inputs))

        first = layer(1, torch.cat([points, time.reshape(-1, 1).expand(len(points), 1)], 1))
        second = layer(2, first)
        fourth = layer(4, layer(3, second)) + second
        return self.last(layer(5, fourth) + first)


def _zero(layer: nn.Module) -> None:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
