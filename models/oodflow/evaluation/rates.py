"""Measured rates with their confidence intervals. The front end can import this module, since it needs no torch."""

from bisect import bisect_left
from typing import Self

import numpy as np
from pydantic import BaseModel, Field
from scipy.special import betaincinv

_TAIL = 0.025
_MOST_IMAGES = 10_000_000


class Rate(BaseModel):
    """How many of some images were flagged."""

    flagged: int
    count: int
    share: float
    interval: tuple[float, float] = Field(description="Where the true rate lies, with 95% confidence.")

    @classmethod
    def of(cls, flags: np.ndarray) -> Self:
        """From one boolean for each image. There must be at least one."""
        flagged = int(flags.sum())
        count = len(flags)
        return cls(flagged=flagged, count=count, share=flagged / count, interval=share_interval(flagged, count))


def share_interval(hits: float, count: int) -> tuple[float, float]:
    """The exact 95% interval for a binomial share (Clopper and Pearson, 1934)."""
    low = float(betaincinv(hits, count - hits + 1, _TAIL)) if hits > 0 else 0.0
    high = float(betaincinv(hits + 1, count - hits, 1 - _TAIL)) if hits < count else 1.0
    return low, high


def images_to_prove(share: float, limit: float) -> int | None:
    """How many images put the whole interval below `limit`, if mistakes keep this share. None if no number will.

    >>> images_to_prove(0, 0.01)
    368
    """
    counts = range(1, _MOST_IMAGES)
    position = bisect_left(counts, True, key=lambda count: share_interval(share * count, count)[1] <= limit)
    return counts[position] if position < len(counts) else None
