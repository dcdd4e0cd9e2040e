"""The greedy k-centre coreset: each next point is the one furthest from all chosen so far."""

import numpy as np
import torch
from torch import Tensor

_CANDIDATES = 512
_ROWS_A_STEP = 4096


def k_centres(points: Tensor, count: int) -> Tensor:
    """The indices of `count` of the N x D points, starting from the one furthest from their mean.

    Distances only fall. So the greedy rule can run among the few furthest points for as long as its best is ahead of
    all the others, and one matrix product then updates those. The choice is that of the plain loop, many times sooner.
    """
    if len(points) <= count:
        return torch.arange(len(points), device=points.device)
    points = points - points.mean(0)
    squares = points.square().sum(1)
    distances = torch.full_like(squares, torch.inf)
    chosen = [squares.argmax()[None]]
    while (missing := count - sum(map(len, chosen))) > 0:
        centres, centre_squares = points[chosen[-1]].T, squares[chosen[-1]]
        nearest = [torch.addmm(centre_squares, rows, centres, alpha=-2).amin(1) for rows in points.split(_ROWS_A_STEP)]
        distances = torch.minimum(distances, (torch.cat(nearest) + squares).clamp(min=0))
        distances[chosen[-1]] = -1
        furthest, candidates = distances.topk(min(_CANDIDATES, len(points) - count + missing))
        between = torch.cdist(points[candidates], points[candidates]).square()
        chosen.append(candidates[_greedy(furthest.cpu().numpy(), between.cpu().numpy(), missing)])
    return torch.cat(chosen)


def _greedy(distances: np.ndarray, between: np.ndarray, most: int) -> list[int]:
    """Choose among candidates, sorted with the furthest first, until one outside them might be further."""
    bar, chosen = distances[-1], list[int]()
    while len(chosen) < most and distances[best := int(distances.argmax())] >= bar:
        chosen.append(best)
        np.minimum(distances, between[best], out=distances)
        distances[best] = -1
    return chosen
