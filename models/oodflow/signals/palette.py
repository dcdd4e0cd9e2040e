"""Whether an image holds the usual amount of each colour, whatever the light."""

from collections.abc import Mapping
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from oodflow.encoders.base import Encoder, FitContext, as_images
from oodflow.encoders.photometry import LUMA_CHROMA
from oodflow.inputs.specs import InputSpec, Overview
from oodflow.signals import kinds
from oodflow.signals.amounts import Amounts
from oodflow.signals.base import Encoded, SignalConfig, SignalOutput
from oodflow.signals.quality import QualityConfig, QualitySignal

_SIDES = (16, 48)
_LEAST_PIXELS = 64 * 64
_BLACK = 0.05
_CHROMA_GAIN = 3
_DIRECTIONS = [each for each in product((-1.0, 0.0, 1.0), repeat=3) if each > (0, 0, 0)]
_STEPS = 8
_REACH = 1.5


class Palette(Amounts, QualitySignal):
    """A pixel is described by how far it has passed each of 8 steps along 13 directions of log colour."""

    kind = kinds.PALETTE
    least_deviation = 1e-3  # a slight tint can carry a plain surface onto a step that no image of the fit had reached
    directions: Tensor
    basis: Tensor

    def __init__(self, config: QualityConfig) -> None:
        super().__init__(config)
        self._side = min(max(_SIDES[0], min(config.size) // 2), _SIDES[1])
        opponent = torch.tensor(LUMA_CHROMA) * torch.tensor([1, _CHROMA_GAIN, _CHROMA_GAIN])[:, None]
        directions = functional.normalize(torch.tensor(_DIRECTIONS), dim=1) @ opponent
        ramp = torch.linspace(-1, 1, self._side)
        basis = functional.pad(torch.cartesian_prod(ramp, ramp), (1, 0), value=1)
        self.register_buffer("directions", directions, persistent=False)
        self.register_buffer("basis", basis, persistent=False)

    @classmethod
    def configure(cls, encoders: Mapping[str, Encoder], context: FitContext) -> list[SignalConfig]:
        """On grey parts it only finds glints, and in a tiny image there are no parts to count."""
        width, height = context.view.region_size
        return super().configure(encoders, context) if context.channels == 3 and width * height >= _LEAST_PIXELS else []

    @property
    def picture(self) -> InputSpec:
        return Overview(self._side, self._side)

    def cells(self, encoded: Encoded) -> Tensor:
        logs = (as_images(encoded.inputs[self.picture]) + _BLACK).log().flatten(2)
        along = (logs - self._light(logs.mean(1))[:, None]).mT @ self.directions.T
        steps = (along + _REACH) * (_STEPS / (2 * _REACH))
        return (steps[..., None] - torch.arange(_STEPS, device=logs.device)).clamp_(0, 1).flatten(2)

    def forward(self, encoded: Encoded) -> SignalOutput:
        amounts = self.cells(encoded).mean(1)
        return SignalOutput(self.score({"mean": amounts}).value, descriptors={self.key: amounts})

    def _light(self, brightness: Tensor) -> Tensor:
        """The plane through N x pixels log brightnesses, by least absolute error so that parts do not tilt it."""
        light = brightness.median(1, keepdim=True).values
        for _ in range(4):
            weighted = self.basis.T / ((brightness - light).abs() + 0.02)[:, None]
            plane, _ = torch.linalg.solve_ex(weighted @ self.basis, weighted @ brightness[..., None])
            light = (self.basis @ plane)[..., 0]
        return light
