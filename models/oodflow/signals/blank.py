"""The most featureless place in an image. A cover, a pasted box or a lost block of video has not even grain."""

from torch import Tensor
from torch.nn import functional

from oodflow.inputs.specs import InputSpec, Mask, Overview
from oodflow.runtimes.training import Tensors
from oodflow.signals import kinds
from oodflow.signals.base import Encoded, SignalOutput
from oodflow.signals.quality import QualitySignal

_CELLS = 16
_MASK = Mask(Overview(_CELLS, _CELLS))
_WINDOW_CELLS = 3
_UNCLIPPED = (20, 235)
_CLIPPED_GRAIN = 5
"""Shadows and highlights are often blank, so they count as having this many grey levels of grain."""
_LEAST_GRAIN = 0.02


class Blank(QualitySignal):
    kind = kinds.BLANK
    useful_beside_patches = False

    @property
    def inputs(self) -> list[InputSpec]:
        return [self.picture, _MASK] if self.config.masked else [self.picture]

    def observe(self, encoded: Encoded) -> Tensors:
        green = encoded.inputs[self.picture][..., 1].float()
        own = green[:, 1:, 1:]
        grain = (own - green[:, :-1, 1:]).abs() + (own - green[:, 1:, :-1]).abs()
        grain += _CLIPPED_GRAIN * ((own < _UNCLIPPED[0]) | (own > _UNCLIPPED[1]))
        cells = functional.adaptive_avg_pool2d(grain, _CELLS)
        if self.config.masked:
            cells += _CLIPPED_GRAIN * ~encoded.inputs[_MASK]
        return {"windows": -(functional.avg_pool2d(cells[:, None], _WINDOW_CELLS, 1) + _LEAST_GRAIN).log()}

    def score(self, observed: Tensors, groups: Tensor | None = None) -> SignalOutput:
        """In the map, each cell is as blank as the blankest window that holds it."""
        padded = functional.pad(observed["windows"], (_WINDOW_CELLS - 1,) * 4, value=-1e30)
        blankness = functional.max_pool2d(padded, _WINDOW_CELLS, 1)[:, 0]
        return SignalOutput(blankness.amax((1, 2)), blankness)
