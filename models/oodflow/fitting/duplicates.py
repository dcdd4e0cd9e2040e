"""Finding the images that are one scene: mirrored, turned, recompressed, resized or brightened, under any names."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy
import torch
from torch import Tensor

from oodflow.encoders.photometry import LUMA_CHROMA
from oodflow.inputs.frames import Frame, resized, stretched
from oodflow.runtimes.linear import largest

_LOOK_SIDE = 16
_TERMS = 8
_CLOSE_LOOK_SIDE = 96
_NEIGHBOURS = 40
"""So a scene is found in up to this many images. More than that is a fixed camera."""
_ALWAYS_CHECKED = 6
_RIVALS = 2
"""Clipped highlights can hide a copy among the first few neighbours, until a close look."""
_MOST_COARSE = 0.4
_COARSE_GAP = 0.65
_MOST_FINE = 0.25
_FINE_GAP = 0.5
"""A copy is this near, in deviations of its own levels, and as a share of the distance to any other scene."""
_SURE_GAP = 0.3
_SURE_GRAIN = 0.6
"""Two parts can be that near as well, but only a copy is nearer still, and shares the grain of its original."""
_TONES = 32
_ROWS_A_STEP = 512


class _Pair(NamedTuple):
    first: int
    second: int
    sure: bool


class Copies(NamedTuple):
    sure: list[list[int]]
    """Every row is in one of these groups. The most ordinary of a group comes first."""
    doubtful: list[list[int]]
    """Groups of the first rows of those, which may show one scene."""


def scenes(frames: list[Frame]) -> list[list[int]]:
    """The rows of each scene, doubtful copies included, in the order in which the scenes first appear."""
    pairs = [(pair.first, pair.second) for pair in _pairs(frames)]
    return [_by_centrality(frames, rows) for rows in linked(len(frames), pairs)]


def copies(frames: list[Frame]) -> Copies:
    """A group that holds much of the folder is what a fixed camera sees, and no set of copies."""
    pairs = _pairs(frames)
    sure = []
    for rows in linked(len(frames), [(pair.first, pair.second) for pair in pairs if pair.sure]):
        is_camera = len(rows) > max(12, len(frames) // 5)
        sure += [[row] for row in rows] if is_camera else [_by_centrality(frames, rows)]
    sure.sort(key=min)
    kept = {rows[0] for rows in sure}
    every_group = linked(len(frames), [(pair.first, pair.second) for pair in pairs])
    doubtful = ([row for row in rows if row in kept] for rows in every_group)
    return Copies(sure, [rows for rows in doubtful if 1 < len(rows) <= len(kept) // 10])


def _pairs(frames: list[Frame]) -> list[_Pair]:
    """Nearness alone would join the parts under a fixed camera. Copies are also far nearer than any other image is."""

    @lru_cache(maxsize=1024)
    def close(row: int, side: int) -> np.ndarray:
        return resized(frames[row].overview, (side, side)).transpose(2, 0, 1).astype(np.float32)

    return [pair for row, near in _candidates(frames) for pair in _confirmed(frames, close, row, *near)]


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
    keys = _same_under_turns(looks)
    found = []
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
) -> list[_Pair]:
    side = min(_CLOSE_LOOK_SIDE, *frames[row].overview.shape[:2])
    own = [_turned(torch.from_numpy(close(row, side)), turn).numpy() for turn in turns]
    theirs = [close(other, side) for other in others]
    distances = []
    for first, second in zip(own, theirs, strict=True):
        distances.append(min(_unexplained(first.ravel(), second.ravel()), _unexplained(second.ravel(), first.ravel())))
    order = np.argsort(distances)
    ordered = np.array(distances)[order]
    gaps = np.flatnonzero((ordered[:-1] < _MOST_FINE) & (ordered[:-1] < _FINE_GAP * ordered[1:]))
    if not len(gaps):
        return []
    pairs = []
    for index in order[: gaps[-1] + 1]:
        far_nearer = distances[index] < _SURE_GAP * ordered[gaps[-1] + 1]
        sure = far_nearer and np.corrcoef(_grain(own[index]), _grain(theirs[index]))[0, 1] > _SURE_GRAIN
        pairs.append(_Pair(row, others[index], bool(sure)))
    return pairs


def _grain(planes: np.ndarray) -> np.ndarray:
    """The finest detail, squashed so that a few strong edges, which every part has, count no more than the rest."""
    grey = planes.mean(0)
    detail = (grey - scipy.ndimage.uniform_filter(grey, 3)).ravel()
    return np.asarray(np.tanh(detail / (np.median(np.abs(detail)) + 0.1)))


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
