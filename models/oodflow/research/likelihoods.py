"""Raw likelihoods of images, as they are and with their patches shuffled."""

import numpy as np

from oodflow.devices import exact_arithmetic
from oodflow.images.decode import Frame
from oodflow.scoring.signals import LIKELIHOOD
from oodflow.spaces.base import Space
from oodflow.stages import Stage

_GRIDS = (2, 4, 8)


def log_likelihoods(space: Space, frames: list[Frame], stage: Stage) -> np.ndarray:
    with exact_arithmetic():
        return space.read_all(frames, stage).values[LIKELIHOOD].cpu().numpy()


def shuffled_sets(frames: list[Frame], seed: int) -> dict[str, list[Frame]]:
    random = np.random.default_rng(seed)
    return {f"{grid} x {grid} patches": [shuffle_patches(frame, grid, random) for frame in frames] for grid in _GRIDS}


def shuffle_patches(frame: Frame, grid: int, random: np.random.Generator) -> Frame:
    """Rows and columns that a whole number of patches cannot cover stay where they are."""
    height, width = (side // grid for side in frame.shape[:2])
    tiles = frame[: grid * height, : grid * width].reshape(grid, height, grid, width, 3).swapaxes(1, 2)
    moved = random.permutation(tiles.reshape(grid**2, height, width, 3)).reshape(tiles.shape)
    shuffled = frame.copy()
    shuffled[: grid * height, : grid * width] = moved.swapaxes(1, 2).reshape(grid * height, grid * width, 3)
    return shuffled
