"""Images with their patches shuffled, whose raw likelihoods the paper compares with those of whole ones."""

import copy
from dataclasses import replace

import numpy as np

from oodflow.inputs.frames import Frame

_GRIDS = (2, 4, 8)


def shuffled_sets(frames: list[Frame], seed: int) -> dict[str, list[Frame]]:
    random = np.random.default_rng(seed)
    return {f"{grid} x {grid} patches": [_shuffled(frame, grid, random) for frame in frames] for grid in _GRIDS}


def _shuffled(frame: Frame, grid: int, random: np.random.Generator) -> Frame:
    detail = None if frame.detail is None else shuffle_patches(frame.detail, grid, copy.deepcopy(random))
    return replace(frame, overview=shuffle_patches(frame.overview, grid, random), detail=detail)


def shuffle_patches(frame: np.ndarray, grid: int, random: np.random.Generator) -> np.ndarray:
    """Rows and columns that a whole number of patches cannot cover stay where they are."""
    height, width = (side // grid for side in frame.shape[:2])
    tiles = frame[: grid * height, : grid * width].reshape(grid, height, grid, width, 3).swapaxes(1, 2)
    moved = random.permutation(tiles.reshape(grid**2, height, width, 3)).reshape(tiles.shape)
    shuffled = frame.copy()
    shuffled[: grid * height, : grid * width] = moved.swapaxes(1, 2).reshape(grid * height, grid * width, 3)
    return shuffled
