"""The range of a sensor's levels that a detector sees as black to white."""

from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field

_HEADROOM = 0.2
_STRAY_IMAGES = 0.02
_WIDE_ENOUGH = 0.5
"""Images that use this share of their range need no window."""
_WIDE_FOR_EIGHT_BITS = 0.75
"""More than any window that is chosen for narrow levels, with its headroom."""


class Levels(NamedTuple):
    """The range of levels that one picture uses."""

    low: float
    high: float
    white: float | None
    """Of its format, or None if its levels lie outside that format's usual range."""

    @property
    def are_wide(self) -> bool:
        return self.white is not None and self.high - self.low >= _WIDE_ENOUGH * self.white


class Window(BaseModel, frozen=True):
    low: float
    high: float
    white: float | None = Field(description="On the same scale, the white of the fit's images, if they have one.")

    @classmethod
    def choose(cls, deep: list[Levels], images: int, asked: tuple[float, float] | None) -> Self | None:
        """From the levels of those of a fit's images that have more than 8 bits."""
        if 2 * len(deep) < images:
            return None if asked is None else cls(low=asked[0], high=asked[1], white=_white_of_eight_bits(asked[1]))
        lows, highs, whites = zip(*deep, strict=True)
        white = None if whites.count(None) > _STRAY_IMAGES * len(deep) else max(each or 0 for each in whites)
        if asked:
            return cls(low=asked[0], high=asked[1], white=white)
        low = np.quantile(lows, _STRAY_IMAGES)
        high = np.quantile(highs, 1 - _STRAY_IMAGES)
        used = Levels(float(low), float(high), white)
        if not used.are_wide:
            return cls.around(used)
        # It is stored for 9 to 15 bits, so that the same counts look the same when they come in a 16-bit file.
        return cls(low=0, high=white, white=white) if white and 255 < white < 65535 else None

    @classmethod
    def around(cls, levels: Levels) -> Self:
        room = _HEADROOM * (levels.high - levels.low) or 0.5
        return cls(low=levels.low - room, high=levels.high + room, white=levels.white)

    @property
    def takes_eight_bits(self) -> bool:
        """Whether it is known which of the sensor's levels an 8-bit image's white stands for.

        If the fit's images left their top bits unused, it may be the sensor's white or the file's.
        """
        if self.white is None:
            return False
        return self.white <= 255 or self.high - self.low >= _WIDE_FOR_EIGHT_BITS * self.white

    def shades(self) -> np.ndarray:
        """What each level of an 8-bit image becomes."""
        return self.to_bytes(np.linspace(0, self.white or 0, 256))

    def to_bytes(self, levels: np.ndarray) -> np.ndarray:
        scaled = (levels.astype(np.float64) - self.low) * (255 / (self.high - self.low))
        return np.rint(scaled.clip(0, 255)).astype(np.uint8)


def _white_of_eight_bits(high: float) -> float:
    """They may have come as floats in [0, 1] or in 16 bits, and the window is on the scale that the user sees."""
    return 1 if high <= 1 else 255 if high < 512 else 65535
