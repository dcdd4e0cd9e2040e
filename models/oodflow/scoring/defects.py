"""What known defects add to a score, and which kind of defect an image is like."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from oodflow.encoders.base import unit
from oodflow.scoring.feedback import NO_KIND
from oodflow.signals.patch_search import HOT_HEAT, HOT_PATCHES

WORST_PATCHES = 6
LONGEST_DEPARTURE = 3
"""A longer one is shortened to this, so that the whole image adds no more than a bounded amount."""
LEAST_BOOST = -1
"""So a defect of a kind that was never taught can lose only this much."""
_LEAST_HEAT = 0.05


class Recognition(NamedTuple):
    boost: Tensor
    """N: what is added to the score."""
    patch_boosts: Tensor | None
    """N x K: what is added to each hot patch, in the units of the score."""
    kind: Tensor
    """N: the number of the taught kind that each image is like, or `NO_KIND`."""


class DefectScorer(nn.Module):
    """Two linear functions: one of each of an image's hottest patches, and one of the image as a whole.

    With all weights zero it adds nothing, so an untaught detector is its starting point. `fitting.defects` trains it.
    """

    patch_weights: Tensor
    heat_gain: Tensor
    """What turns the logarithm of a patch's heat into the units of the score."""
    image_mean: Tensor
    image_scale: Tensor
    image_weights: Tensor
    signature_mean: Tensor
    signatures: Tensor
    """M x D: how each named defect looks."""
    kind_weights: Tensor
    """M x kinds: what likeness to each of those counts for each kind."""
    least_likeness: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.image_keys: list[str] = []
        for name in ("patch_weights", "heat_gain", "image_mean", "image_scale", "image_weights"):
            self.register_buffer(name, torch.zeros(0))
        for name in ("signature_mean", "signatures", "kind_weights", "least_likeness"):
            self.register_buffer(name, torch.zeros(0))

    @property
    def is_trained(self) -> bool:
        return len(self.image_weights) > 0

    def departures(self, descriptors: Mapping[str, Tensor]) -> Tensor:
        """N x D: how each image as a whole differs from normal ones."""
        joined = torch.cat([descriptors[key].float() for key in self.image_keys], 1)
        departures = (joined - self.image_mean) / self.image_scale
        return departures / (departures.norm(dim=1, keepdim=True) / LONGEST_DEPARTURE).clamp(min=1)

    def forward(self, descriptors: Mapping[str, Tensor]) -> Recognition:
        image = self.departures(descriptors)
        boost = (image * self.image_weights).sum(1)
        patch_boosts = None
        if len(self.patch_weights):
            patch_boosts = (descriptors[HOT_PATCHES].float() * self.patch_weights).sum(2)
            boost = boost + patch_boost(levels(descriptors[HOT_HEAT], self.heat_gain), patch_boosts)
        kind = torch.full_like(boost, NO_KIND, dtype=torch.int64)
        if len(self.signatures):
            likeness = unit(signature(descriptors, image) - self.signature_mean) @ self.signatures.T
            kind = torch.where(likeness.amax(1) >= self.least_likeness, (likeness @ self.kind_weights).argmax(1), kind)
        return Recognition(boost.clamp(min=LEAST_BOOST).double(), patch_boosts, kind)


def levels(heat: Tensor, gain: Tensor) -> Tensor:
    return gain * heat.float().clamp(min=_LEAST_HEAT).log()


def patch_boost(own_levels: Tensor, boosts: Tensor) -> Tensor:
    """By how much the mean of the worst patches rises. The last axis is that of an image's K hot patches."""
    return (own_levels + boosts).topk(WORST_PATCHES).values.mean(-1) - own_levels.topk(WORST_PATCHES).values.mean(-1)


def signature(descriptors: Mapping[str, Tensor], image: Tensor) -> Tensor:
    """N x D: what an image's hottest patches show, or without patches how it departs as a whole."""
    if HOT_PATCHES not in descriptors:
        return image
    heat = descriptors[HOT_HEAT].float().clamp(min=_LEAST_HEAT)
    weights = (heat / heat.amax(1, keepdim=True)).square()
    return unit((weights[..., None] * descriptors[HOT_PATCHES].float()).sum(1))
