"""Finding the images that are one scene: mirrored, turned, recompressed, resized or brightened, under any names."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import scipy
import torch
from torch import Tensor

from oodflow.encoders.photometry import LUMA_CHROMA
from oodflow.inputs.frames import Frame, stretched
from oodflow.runtimes.linear import largest

_LOOK_SIDE, _TERMS = 16, 8
_CLOSE_LOOK_SIDE = 96
_NEIGHBOURS = 40
"""So a scene is found in up to this many images. More than that is a fixed camera."""
_ALWAYS_CHECKED, _RIVALS = 6, 2
"""Clipped highlights can hide a copy among the first few neighbours, until a close look."""
_MOST_COARSE, _COARSE_GAP = 0.4, 0.65
_MOST_FINE, _FINE_GAP = 0.25, 0.5
"""A copy is this near, in deviations of its own levels, and as a share of the distance to any other scene."""
_TONES = 32
_ROWS_A_STEP = 512


def scenes(frames: list[Frame]) -> list[list[int]]:
    """The rows of each scene, the most ordinary of them first, in the order in which the scenes first appear.

    Nearness alone would merge the parts under a fixed camera. Copies are also far nearer than any other image is.
    """
    close = lru_cache(maxsize=1024)(lambda row, side: stretched([frames[row]], side, side)[0].transpose(2, 0, 1))
    pairs = [(row, other) for row, near in _candidates(frames) for other in _confirmed(frames, close, row, *near)]
    return [_by_centrality(frames, rows) for rows in linked(len(frames), pairs)]


def linked(count: int, pairs: list[tuple[int, int]]) -> list[list[int]]:
    """The groups of rows that chains of pairs join."""
    first, second = np.array(pairs, int).reshape(-1, 2).T
    links = scipy.sparse.coo_array((np.ones(len(pairs)), (first, second)), (count, count))
    labels = scipy.sparse.csgraph.connected_components(links, False)[1]
    groups: dict[int, list[int]] = {}
    for row, label in enumerate(labels):
        groups.setdefault(label, []).append(row)
    return list(groups.values())


def _candidates(frames: list[Frame]) -> list[tuple[int, tuple[list[int], list[int]]]]:
    """For each row that may have copies: those and the next nearest, with the turn that lays the row on each."""
    if len(frames) < 3:
        return []
    looks = _standardised(torch.stack([grey(frame, _LOOK_SIDE) for frame in frames]))
    keys, found = _same_under_turns(looks), []
    for rows in torch.arange(len(looks)).split(_ROWS_A_STEP):
        closeness = torch.addmm(-keys.square().sum(1) / 2, keys[rows], keys.T)
        closeness[torch.arange(len(rows)), rows] = -torch.inf
        near = largest(closeness, min(_NEIGHBOURS, len(looks) - 1))[1]
        turned = torch.stack([_turned(looks[rows], turn) for turn in range(8)], 1).flatten(2)
        likeness, turns = (looks[near].flatten(2) @ turned.mT).max(2)
        distances, order = (2 - 2 * likeness).clamp(min=0).sqrt().sort(1)
        gaps = (distances[:, :-1] < _MOST_COARSE) & (distances[:, :-1] < _COARSE_GAP * distances[:, 1:])
        counts = (gaps * torch.arange(1, distances.shape[1])).amax(1).clamp(min=_ALWAYS_CHECKED) + _RIVALS
        apart = (distances[:, 0] < _MOST_COARSE) & (distances[:, 0] < _COARSE_GAP * distances[:, -1])
        for index in apart.nonzero()[:, 0]:
            chosen = order[index, : counts[index]]
            found.append((int(rows[index]), (near[index, chosen].tolist(), turns[index, chosen].tolist())))
    return found


def _confirmed(
    frames: list[Frame], close: Callable[[int, int], np.ndarray], row: int, others: list[int], turns: list[int]
) -> list[int]:
    side = min(_CLOSE_LOOK_SIDE, *frames[row].overview.shape[:2])
    own = torch.from_numpy(close(row, side)).float()
    distances = []
    for other, turn in zip(others, turns, strict=True):
        first, second = _turned(own, turn).numpy().ravel(), close(other, side).ravel().astype(np.float32)
        distances.append(min(_unexplained(first, second), _unexplained(second, first)))
    order = np.argsort(distances)
    ordered = np.array(distances)[order]
    gaps = np.flatnonzero((ordered[:-1] < _MOST_FINE) & (ordered[:-1] < _FINE_GAP * ordered[1:]))
    return [others[index] for index in order[: gaps[-1] + 1]] if len(gaps) else []


def _unexplained(source: np.ndarray, target: np.ndarray) -> float:
    """The share of the target's deviation that is left by the best tone curve from the source, which may clip."""
    tones = (source * (_TONES / 256)).astype(int)
    counts = np.maximum(np.bincount(tones), 1)
    source_left, left = (each - (np.bincount(tones, each) / counts)[tones] for each in (source, target))
    slopes = np.bincount(tones, source_left * left) / (np.bincount(tones, source_left**2) + 1)
    # Half a grey level is rounding, and keeps two blank images from passing for copies.
    return float(np.hypot((left - slopes[tones] * source_left).std(), 0.5) / (target.std() + 0.5))


def _by_centrality(frames: list[Frame], rows: list[int]) -> list[int]:
    """The original lies between its darker and brighter copies, and faces the way that most of them do."""
    if len(rows) < 3:
        return rows
    greys = torch.stack([grey(frames[row], min(_CLOSE_LOOK_SIDE, *frames[rows[0]].overview.shape[:2])) for row in rows])
    raw, shapes = (torch.cdist(each.flatten(1), each.flatten(1)) for each in (greys, _standardised(greys)))
    central = raw.sum(1) <= 1.05 * raw.sum(1).min()
    # Of those, a recompressed one is the further from the rest once light and mirrored copies are set aside.
    order = torch.where(central, shapes.clamp(max=_MOST_FINE).sum(1), torch.inf).argsort(stable=True)
    return [rows[index] for index in order]


def _standardised(greys: Tensor) -> Tensor:
    centred = greys - greys.mean((1, 2), keepdim=True)
    return centred / centred.norm(dim=(1, 2), keepdim=True).clamp(min=1)


def _same_under_turns(looks: Tensor) -> Tensor:
    """Mirroring changes only the signs of cosine terms, and turning swaps their axes too."""
    terms = torch.from_numpy(scipy.fft.dctn(looks.numpy(), axes=(1, 2), norm="ortho")[:, :_TERMS, :_TERMS]).abs()
    return ((terms + terms.mT).triu() + (terms - terms.mT).abs().tril()).flatten(1)


def _turned(squares: Tensor, turn: int) -> Tensor:
    return (squares.mT if turn >= 4 else squares).rot90(turn, (-2, -1))


def grey(frame: Frame, side: int) -> Tensor:
    return torch.from_numpy(stretched([frame], side, side)[0] @ np.array(LUMA_CHROMA[0], np.float32))
