"""The strangest place in an image, by the banks of one or more spaces together."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from oodflow.signals.search import Search

WORST_SHARE = 0.01


def worst(heat: Tensor, search: Search) -> Tensor:
    cells = heat.flatten()
    return cells.topk(min(math.ceil(WORST_SHARE * len(cells)), search.most_cells or len(cells))).values.mean()


def combined(maps: list[Tensor], search: Search) -> Tensor:
    """The mean of standardised maps, on the finest grid.

    A map with cells more than twice as wide as the finest has less say, since it cannot see what that one can.
    """
    finest = max((each.shape for each in maps), key=math.prod)
    says = [
        say * min(1.0, 2 * math.sqrt(each.numel() / math.prod(finest)))
        for say, each in zip(search.says, maps, strict=True)
    ]
    fine = [functional.interpolate(each[None, None], finest, mode="bilinear")[0, 0] for each in maps]
    mean = torch.stack([say * each for say, each in zip(says, fine, strict=True)]).sum(0) / sum(says)
    heat = search.rim * mean
    heat[1:-1, 1:-1] = mean[1:-1, 1:-1]
    return heat
