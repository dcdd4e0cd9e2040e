"""Copies that were cropped or shifted. Features propose a pair, and the pictures' fine detail decides."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from oodflow.fitting.duplicates import grey
from oodflow.inputs.frames import Frame

_PROPOSED = 2
_CROWD = 6
_MOST_DISTANCE = 0.45
_GAP = 0.7
"""A pair's distance in features is at most this share of the distance to the crowd of other pictures."""
_SEARCH_SIDE = 24
_CLOSE_SIDE = 96
_SCALES = (1, 0.93, 0.86, 0.79, 0.72)
_SHIFTS = (-0.24, -0.16, -0.08, 0, 0.08, 0.16, 0.24)
_LEAST_ROUGH_LIKENESS = 0.75
_LEAST_LIKENESS = 0.9
_RIVAL_GAP = 0.4
_REFINEMENTS = 10


def pairs(frames: list[Frame], features: Tensor, scene_of: np.ndarray) -> Iterator[tuple[int, int]]:
    """The pairs of rows that are copies, and that are not yet in one scene.

    Under a fixed camera all parts look alike, so a copy must also beat the next picture.
    """
    if len(frames) <= _CROWD:
        return
    scenes = torch.from_numpy(scene_of)
    for rows in torch.arange(len(frames)).split(512):
        distances = (1 - features[rows] @ features.T).masked_fill_(scenes[rows, None] == scenes, 2)
        near, others = distances.topk(_CROWD, largest=False)
        proposed = (near[:, :_PROPOSED] < _MOST_DISTANCE) & (near[:, :_PROPOSED] < _GAP * near[:, -1:])
        for index, rank in proposed.nonzero().tolist():
            own, other, rival = (frames[int(each)] for each in (rows[index], others[index, rank], others[index, -1]))
            likeness = _likeness(own, other)
            if likeness > _LEAST_LIKENESS and 1 - likeness < _RIVAL_GAP * (1 - _likeness(own, rival)):
                yield int(rows[index]), int(others[index, rank])


def _likeness(first: Frame, second: Frame) -> float:
    """The correlation of their fine detail, where one lies best on the other, mirrored or not."""
    grid = torch.cartesian_prod(*(torch.tensor(each, dtype=torch.float32) for each in (_SCALES, _SHIFTS, _SHIFTS)))
    placings = torch.cat([grid[:, [0, 0, 1, 2]], grid[:, [0, 0, 1, 2]] * torch.tensor([-1, 1, 1, 1])])
    tried = []
    for whole, part in ((first, second), (second, first)):
        found = _correlations(grey(whole, _SEARCH_SIDE), grey(part, _SEARCH_SIDE), placings, fine=False)
        tried.append((float(found.max()), placings[found.argmax()], whole, part))
    rough, placing, whole, part = max(tried, key=lambda each: each[0])
    if rough < _LEAST_ROUGH_LIKENESS:
        return 0
    side = min(_CLOSE_SIDE, *whole.overview.shape[:2], *part.overview.shape[:2])
    greys = (grey(whole, side), grey(part, side))
    moves = torch.cat([torch.zeros(1, 4), torch.eye(4), -torch.eye(4)])
    for step in 0.04 * 0.75 ** torch.arange(_REFINEMENTS):
        for _ in range(3):
            near = placing + step * moves
            best = _correlations(*greys, near, fine=False).argmax()
            placing = near[best]
            if not best:
                break
    return float(_correlations(*greys, placing[None], fine=True))


def _correlations(whole: Tensor, part: Tensor, placings: Tensor, fine: bool) -> Tensor:
    """The part's correlation with the whole at each placing: its width, height and centre, in halves of the whole."""
    steps = (2 * torch.arange(len(part)) + 1) / len(part) - 1
    across, down = (placings[:, axis, None] * steps + placings[:, axis + 2, None] for axis in (0, 1))
    places = torch.stack(torch.broadcast_tensors(across[:, None, :], down[:, :, None]), -1)
    seen = functional.grid_sample(whole[None, None], places.flatten(0, 1)[None], "bilinear", "border", False)
    both = [seen.view(-1, *part.shape), part[None]]
    if fine:
        both = [each - functional.avg_pool2d(each, 5, 1, 2, count_include_pad=False) for each in both]
    inside = (places.abs().amax(-1) < 1).flatten(1).float()
    means = ((each.flatten(1) * inside).sum(1, keepdim=True) / inside.sum(1, keepdim=True) for each in both)
    centred = [(each.flatten(1) - mean) * inside for each, mean in zip(both, means, strict=True)]
    return functional.cosine_similarity(centred[0], centred[1])
