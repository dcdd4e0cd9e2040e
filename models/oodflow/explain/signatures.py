"""A few dozen numbers that describe what is strange about a flagged image, so that like ones can be grouped."""

from functools import cache

import numpy as np
import torch

from oodflow.scoring.defects import signature
from oodflow.scoring.executor import Reading
from oodflow.scoring.feedback import Descriptors, Examples, Feedback
from oodflow.signals.patch_search import HOT_HEAT, HOT_PATCHES

WIDTH = 48


class Signatures:
    """Unit vectors whose products estimate how alike two images' faults are, by a fixed random projection."""

    def __init__(self, feedback: Feedback) -> None:
        self._feedback = feedback
        normal = feedback.normal.descriptors
        self._usual_patches = _of_patches(normal).mean(0) if HOT_PATCHES in normal else None

    def of(self, reading: Reading, local: bool) -> list[float]:
        """From a reading with descriptors. A `local` fault is told by its patches, and any other by the whole image."""
        descriptors = {key: each[None] for key, each in reading.descriptors.items()}
        if local and self._usual_patches is not None:
            described = _of_patches(descriptors)[0] - self._usual_patches
        elif self._feedback.image_keys:
            described = np.concatenate(self._feedback.departures(Examples(descriptors=descriptors)), 1)[0]
        else:  # a detector of release 0.1.0 keeps no descriptors
            described = reading.terms
        projected = described @ _projection(len(described))
        return list((projected / max(np.linalg.norm(projected), 1e-12)).round(3).tolist())


def _of_patches(descriptors: Descriptors) -> np.ndarray:
    hot = {key: torch.tensor(descriptors[key]) for key in (HOT_HEAT, HOT_PATCHES)}
    return signature(hot, torch.zeros(0)).numpy()


@cache
def _projection(width: int) -> np.ndarray:
    """NumPy keeps this generator's numbers the same in every version, so all of a batch's workers agree."""
    return np.random.RandomState(width).standard_normal((width, WIDTH))
