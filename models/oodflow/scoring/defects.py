"""What known defects add to a score, and which kind of defect an image is like."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from oodflow.encoders.base import unit
from oodflow.scoring.feedback import NO_KIND
from oodflow.signals.patch_search import HOT_HEAT, HOT_PATCHES

WORST_PATCHES = 6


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
    image_weights: Tensor
    signature_mean: Tensor
    signatures: Tensor
    signature_kinds: Tensor
    least_likeness: Tensor
    """M x D and M: how each named defect looks, and its kind. An image less like them than this has no kind."""

    def __init__(self) -> None:
        super().__init__()
        self.image_keys: list[str] = []
        for name in ("patch_weights", "heat_gain", "image_mean", "image_weights"):
            self.register_buffer(name, torch.zeros(0))
        for name in ("signature_mean", "signatures", "signature_kinds", "least_likeness"):
            self.register_buffer(name, torch.zeros(0))

    @property
    def is_trained(self) -> bool:
        return len(self.image_weights) > 0

    def forward(self, descriptors: Mapping[str, Tensor]) -> Recognition:
        image = torch.cat([descriptors[key].float() for key in self.image_keys], 1) - self.image_mean
        boost = (image * self.image_weights).sum(1)
        patch_boosts = None
        if len(self.patch_weights):
            patch_boosts = (descriptors[HOT_PATCHES].float() * self.patch_weights).sum(2)
            boost = boost + patch_boost(levels(descriptors[HOT_HEAT], self.heat_gain), patch_boosts)
        kind = torch.full_like(boost, NO_KIND, dtype=torch.int64)
        if len(self.signatures):
            likeness, nearest = (unit(signature(descriptors, image) - self.signature_mean) @ self.signatures.T).max(1)
            kind = torch.where(likeness >= self.least_likeness, self.signature_kinds[nearest], kind)
        return Recognition(boost.double(), patch_boosts, kind)


def levels(heat: Tensor, gain: Tensor) -> Tensor:
    return gain * heat.float().clamp(min=0.05).log()


def patch_boost(own_levels: Tensor, boosts: Tensor) -> Tensor:
    """By how much the mean of the worst patches rises. The last axis is that of an image's K hot patches."""
    return (own_levels + boosts).topk(WORST_PATCHES).values.mean(-1) - own_levels.topk(WORST_PATCHES).values.mean(-1)


def signature(descriptors: Mapping[str, Tensor], image: Tensor) -> Tensor:
    """N x D: what an image's hottest patches show, or without patches how it departs as a whole."""
    if HOT_PATCHES not in descriptors:
        return image
    heat = descriptors[HOT_HEAT].float().clamp(min=0.05)
    weights = (heat / heat.amax(1, keepdim=True)) ** 4
    return unit((weights[..., None] * descriptors[HOT_PATCHES].float()).sum(1))
