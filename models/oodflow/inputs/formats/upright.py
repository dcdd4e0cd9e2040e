"""A picture as a viewer would show it, converted one piece at a time so that a large one is never copied whole."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from PIL import Image

from oodflow.inputs.frames import Size

Corners = tuple[int, int, int, int]
"""Left, top, right and bottom."""

_T = Image.Transpose
TURNS = {
    2: _T.FLIP_LEFT_RIGHT,
    3: _T.ROTATE_180,
    4: _T.FLIP_TOP_BOTTOM,
    5: _T.TRANSPOSE,
    6: _T.ROTATE_270,
    7: _T.TRANSVERSE,
    8: _T.ROTATE_90,
}
"""What makes a picture upright, for each EXIF orientation."""
_STORED_LEFTWARDS = (_T.FLIP_LEFT_RIGHT, _T.ROTATE_180, _T.ROTATE_90, _T.TRANSVERSE)
_STORED_UPWARDS = (_T.FLIP_TOP_BOTTOM, _T.ROTATE_180, _T.ROTATE_270, _T.TRANSVERSE)


@dataclass(frozen=True)
class Upright:
    stored_size: Size
    stored_piece: Callable[[Corners], Image.Image]
    """In mode L or RGB."""
    turn: Image.Transpose | None = None
    ready: Image.Image | None = None
    """The whole of it, if it needs no conversion."""

    @classmethod
    def of(cls, image: Image.Image) -> Self:
        """From mode L or RGB."""
        return cls(image.size, image.crop, ready=image)

    @property
    def size(self) -> Size:
        return self.stored_size[::-1] if swaps_sides(self.turn) else self.stored_size

    def whole(self) -> Image.Image:
        return self.ready or self.piece((0, 0, *self.size))

    def piece(self, corners: Corners) -> Image.Image:
        width, height = self.stored_size
        left, top, right, bottom = corners
        if swaps_sides(self.turn):
            left, top, right, bottom = top, left, bottom, right
        if self.turn in _STORED_LEFTWARDS:
            left, right = width - right, width - left
        if self.turn in _STORED_UPWARDS:
            top, bottom = height - bottom, height - top
        stored = self.stored_piece((left, top, right, bottom))
        return stored if self.turn is None else stored.transpose(self.turn)


def swaps_sides(turn: Image.Transpose | None) -> bool:
    return turn in (_T.TRANSPOSE, _T.TRANSVERSE, _T.ROTATE_90, _T.ROTATE_270)
