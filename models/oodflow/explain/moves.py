"""Whether a frame shows the usual scene, but somewhere else. Needs no torch."""

import math

import numpy as np

from oodflow.inputs.frames import Frame, resized
from oodflow.scoring.reference import Reference
from oodflow.signals.kinds import kind_of

_REACH = 8
"""In pixels of the mean picture."""
_LEAST_MOVE = 0.04
"""One of its 32 pixels may be mere rounding."""
_MOST_SURVEYED = 200
_DIRECTIONS = (("to the left", "to the right"), ("up", "down"))
_LEAST_CONTRAST = 0.6
_LEAST_LIKENESS = 0.8
_MOST_LEFT = 0.5
"""The move must explain this share of how the frame differs from the mean."""


def is_fixed_scene(mean: np.ndarray, reference: Reference) -> bool:
    """Whether the mean of the normal images keeps most of their contrast, as it does under a fixed camera."""
    usual = {kind_of(key).name: bounds[1] for key, bounds in reference.usual_measurements.items()}
    return bool(mean.std() > _LEAST_CONTRAST * np.exp(usual["contrast"] + usual["brightness"]))


def usual_move(frames: list[Frame], mean: np.ndarray) -> tuple[float, float]:
    """The furthest that these normal frames lie from their mean, as shares of the width and the height."""
    surveyed = frames[:: math.ceil(len(frames) / _MOST_SURVEYED)]
    across, down = np.abs([_offset(frame, mean) for frame in surveyed]).max(0) / len(mean)
    return float(across), float(down)


def move_of(frame: Frame, mean: np.ndarray, usual: tuple[float, float]) -> str | None:
    """`mean` is the mean of the normal images, as a small grey square. A move that they make too is none."""
    shares = [pixels / len(mean) for pixels in _offset(frame, mean)]
    parts = [
        f"{abs(share):.0%} {words[share > 0]}"
        for share, most, words in zip(shares, usual, _DIRECTIONS, strict=True)
        if abs(share) > max(most, _LEAST_MOVE)
    ]
    return f"moved by about {' and '.join(parts)}" if parts else None


def _offset(frame: Frame, mean: np.ndarray) -> tuple[int, int]:
    """To the right and down, in pixels of the mean. It is zero unless a move explains the frame."""
    side = len(mean)
    grey = resized(frame.overview, (side, side)).mean(2)
    likeness = _likenesses(grey, mean)
    row, column = np.unravel_index(likeness.argmax(), likeness.shape)
    best = likeness[row, column]
    if best < _LEAST_LIKENESS or 1 - best > _MOST_LEFT * (1 - likeness[_REACH, _REACH]):
        return 0, 0
    return int(column) - _REACH, int(row) - _REACH


def _likenesses(grey: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The correlation of the two where they overlap, for each move of the mean by whole pixels."""
    windows = np.lib.stride_tricks.sliding_window_view
    moved = windows(np.pad(mean, _REACH), mean.shape)[::-1, ::-1].reshape(-1, mean.size)
    overlap = windows(np.pad(np.ones_like(mean), _REACH), mean.shape)[::-1, ::-1].reshape(-1, mean.size)
    own = grey.ravel().astype(mean.dtype) / 255
    counts = overlap.sum(1)
    own_sums = overlap @ own
    sums = moved.sum(1)
    covariance = moved @ own - own_sums * sums / counts
    variances = (overlap @ own**2 - own_sums**2 / counts) * (np.einsum("ij,ij->i", moved, moved) - sums**2 / counts)
    return np.asarray(covariance / np.sqrt(variances.clip(min=1e-6))).reshape(2 * _REACH + 1, -1)
