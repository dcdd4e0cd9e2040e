"""A decoded picture that remembers where it came from."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from PIL import Image

Size = tuple[int, int]
"""Width and height."""
Box = tuple[int, int, int, int]
"""Left, top, width and height."""

OVERVIEW_SIDE = 256


@dataclass(frozen=True, eq=False)
class Frame:
    """What a view shows of one upright picture. Pixels are uint8, H x W x 3."""

    overview: np.ndarray
    """With each side cut down to at most `OVERVIEW_SIDE`, whatever that does to its shape."""
    size: Size
    """Of the whole upright original."""
    box: Box
    """The part of the original that is shown."""
    detail: np.ndarray | None = None
    """In its true shape, if the view has a resolution."""
    visible: Image.Image | None = field(default=None, repr=False)
    """The view's mask over the box, in mode L."""
    vector: np.ndarray | None = None
    """In place of a picture, for a view of vectors."""
    resident: tuple[Any, Any] | None = field(default=None, repr=False)
    """If a GPU has decoded it: the overview and the detail, as tensors there."""

    @classmethod
    def of(cls, pixels: np.ndarray) -> Self:
        """A small picture that is its own original."""
        height, width = pixels.shape[:2]
        return cls(pixels, (width, height), (0, 0, width, height))

    def in_detail(self) -> np.ndarray:
        if self.detail is None:
            raise ValueError("this frame was made by a view with no resolution")
        return self.detail

    def visible_cells(self, rows: int, columns: int) -> np.ndarray:
        """Which cells of a grid over the box hold anything that the mask shows."""
        if self.visible is None:
            return np.ones((rows, columns), bool)
        return np.asarray(resampled(self.visible, (columns, rows), kernel=Image.Resampling.BOX)) > 0


def stretched(frames: list[Frame], height: int, width: int) -> np.ndarray:
    """The overviews at one size: N x height x width x 3."""
    return np.stack([resized(frame.overview, (width, height)) for frame in frames])


def resized(pixels: np.ndarray, size: Size) -> np.ndarray:
    if pixels.shape[1::-1] == size:
        return pixels
    return np.asarray(resampled(Image.fromarray(pixels), size))


def resampled(
    image: Image.Image,
    size: Size,
    extent: tuple[float, float] | None = None,
    kernel: Image.Resampling = Image.Resampling.BICUBIC,
) -> Image.Image:
    """`extent` is the width and height that count, where the last column or row is partial."""
    (width, height), (across, down) = size, extent or image.size
    if resizes_height_first(image.size, size):
        image = image.resize((image.width, height), kernel, (0, 0, image.width, down))
        return image.resize(size, kernel, (0, 0, across, height))
    image = image.resize((width, image.height), kernel, (0, 0, across, image.height))
    return image.resize(size, kernel, (0, 0, width, down))


def resizes_height_first(old: Size, new: Size) -> bool:
    """Each of the two passes rounds, and Pillow's versions differ in which comes first. This order is version 13's."""
    return old[1] - new[1] > max(0, 2 * (old[0] - new[0]))


def with_area(size: Size, area: float, unit: int, longest: float) -> Size:
    """The size of this shape with about that many pixels, in whole units. A sliver is squashed to `longest`."""
    scale = (area / (size[0] * size[1])) ** 0.5
    width, height = (unit * max(1, round(min(side * scale, longest) / unit)) for side in size)
    return width, height
