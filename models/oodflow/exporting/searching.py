"""`Bank.search` and `signals.patches` for a grid whose size is known only when the graph runs."""

import torch
from torch import Tensor
from torch.nn import functional

from oodflow.signals import bank as banks
from oodflow.signals.bank import Bank
from oodflow.signals.patches import WORST_SHARE
from oodflow.signals.search import Search


def searched(bank: Bank, grid: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
    """The standardised map and the spot. Cells that are not `seen` are searched too, and then count for nothing."""
    distances, untaught, residuals = bank._search(grid.flatten(0, 1), slice(0))
    weights = banks._spot_weights(untaught) * seen.flatten().double()
    spot = (weights[None] @ residuals.double())[0] / weights.sum()
    distances, untaught = distances.reshape(seen.shape), untaught.reshape(seen.shape)
    if bank.taught:
        distances = distances * banks._unforgiven(torch.where(seen, distances / untaught.clamp(min=1e-12), 1))
    if bank.layout.relative:
        ordered = _descending(torch.where(seen, distances, -1))
        middle = ordered.index_select(0, (seen.long().sum() // 2)[None])
        distances = distances.sqrt() - banks._OWN_LEVEL * middle.sqrt()
    return torch.where(seen, (distances - bank.usual[0]) / bank.usual[1], 0), spot.float()


def combined(maps: list[Tensor], search: Search, finest: int) -> Tensor:
    rows, columns = maps[finest].shape
    sizes = [torch.ones_like(each).sum() for each in maps]
    says = [
        say * (2 * (size / sizes[finest]).sqrt()).clamp(max=1) for say, size in zip(search.says, sizes, strict=True)
    ]
    fine = [functional.interpolate(each[None, None], (rows, columns), mode="bilinear")[0, 0] for each in maps]
    mean = torch.stack([say * each for say, each in zip(says, fine, strict=True)]).sum(0) / torch.stack(says).sum()
    down, across = ((torch.arange(side) > 0) & (torch.arange(side) < side - 1) for side in (rows, columns))
    return torch.where(down[:, None] & across, mean, search.rim * mean)


def worst(heat: Tensor, search: Search) -> Tensor:
    ordered = _descending(heat)
    ranks = torch.arange(ordered.shape[0])
    counted = ranks * round(1 / WORST_SHARE) < ordered.shape[0]
    counted = counted & (ranks < search.most_cells) if search.most_cells else counted
    return (ordered * counted.float()).sum()[None] / counted.float().sum()


def _descending(values: Tensor) -> Tensor:
    return values.flatten().sort(descending=True).values
