"""Whether a frame shows the usual scene, but somewhere else. Needs no torch."""

import numpy as np

from oodflow.inputs.frames import Frame, resized
from oodflow.scoring.reference import Reference
from oodflow.signals.kinds import kind_of

_REACH = 8
_LEAST_MOVE = 1.0
"""Both in pixels of the mean picture. One of 32 is 3%, which is just beyond the default tolerance."""
_LEAST_CONTRAST = 0.6
_LEAST_LIKENESS = 0.8
_MOST_LEFT = 0.5
"""The move must explain this share of how the frame differs from the mean."""


def is_fixed_scene(mean: np.ndarray, reference: Reference) -> bool:
    """Whether the mean of the normal images keeps most of their contrast, as it does under a fixed camera."""
    usual = {kind_of(key).name: bounds[1] for key, bounds in reference.usual_measurements.items()}
    return bool(mean.std() > _LEAST_CONTRAST * np.exp(usual["contrast"] + usual["brightness"]))


def move_of(frame: Frame, mean: np.ndarray) -> str | None:
    """`mean` is the mean of the normal images, as a small grey square."""
    side = len(mean)
    grey = resized(frame.overview, (side, side)).mean(2)
    likeness = _likenesses(grey, mean)
    row, column = np.unravel_index(likeness.argmax(), likeness.shape)
    best = likeness[row, column]
    if best < _LEAST_LIKENESS or 1 - best > _MOST_LEFT * (1 - likeness[_REACH, _REACH]):
        return None
    down = int(row) - _REACH
    right = int(column) - _REACH
    parts = [
        f"{abs(pixels) / side:.0%} {words[pixels > 0]}"
        for pixels, words in ((right, ("to the left", "to the right")), (down, ("up", "down")))
        if abs(pixels) >= _LEAST_MOVE
    ]
    return f"moved by about {' and '.join(parts)}" if parts else None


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
