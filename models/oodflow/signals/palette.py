"""Whether an image holds the usual amount of each colour, whatever the light."""

from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from oodflow.encoders.base import Settings
from oodflow.encoders.features import Features
from oodflow.encoders.overviews import Overviews
from oodflow.encoders.photometry import LUMA_CHROMA
from oodflow.runtimes.training import Tensors
from oodflow.signals import kinds
from oodflow.signals.amounts import Amounts

_SIDES = (16, 48)
_BLACK = 0.05
_CHROMA_GAIN = 3
_DIRECTIONS = [each for each in product((-1.0, 0.0, 1.0), repeat=3) if each > (0, 0, 0)]
_STEPS, _REACH = 8, 1.5
_KEPT_DIRECTIONS = 24


class Palette(Amounts):
    """A pixel is described by how far it has passed each of 8 steps along 13 directions of log colour."""

    kind = kinds.PALETTE

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, len(_DIRECTIONS) * _STEPS, _KEPT_DIRECTIONS)
        self._side = min(max(_SIDES[0], min(settings["height"], settings["width"]) // 2), _SIDES[1])

    def observe(self, overviews: Overviews, found: Features) -> Tensors:
        logs = (overviews.images(self._side, self._side) + _BLACK).log().flatten(2)
        opponent = logs.new_tensor(LUMA_CHROMA) * logs.new_tensor([1, _CHROMA_GAIN, _CHROMA_GAIN])[:, None]
        directions = functional.normalize(logs.new_tensor(_DIRECTIONS), dim=1) @ opponent
        along = (logs - _light(logs.mean(1), self._side)[:, None]).mT @ directions.T
        steps = (along + _REACH) * (_STEPS / (2 * _REACH))
        return self.totals((steps[..., None] - torch.arange(_STEPS, device=logs.device)).clamp_(0, 1).flatten(2))


def _light(brightness: Tensor, side: int) -> Tensor:
    """The plane that best fits N x pixels log brightnesses, by least absolute error so that parts do not tilt it."""
    ramp = torch.linspace(-1, 1, side, device=brightness.device)
    basis = functional.pad(torch.cartesian_prod(ramp, ramp), (1, 0), value=1)
    light = brightness.median(1, keepdim=True).values
    for _ in range(4):
        weighted = basis.T / ((brightness - light).abs() + 0.02)[:, None]
        light = (basis @ torch.linalg.solve(weighted @ basis, weighted @ brightness[..., None]))[..., 0]
    return light
