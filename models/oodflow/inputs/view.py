"""What a detector looks at, and at what size. It is stored with the detector, and it makes every frame."""

import base64
import io
import math
from functools import cached_property
from typing import Self

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field

from oodflow.errors import InputError
from oodflow.inputs.formats.upright import Upright, swaps_sides
from oodflow.inputs.frames import OVERVIEW_SIDE, Box, Frame, Size, resampled, with_area
from oodflow.inputs.window import Window

CELL = 16
"""The sides of a frame's detail are multiples of this. The smallest flaw that can be seen is half as wide."""
SHAPE_TOLERANCE = 0.03
MOST_STRETCH = 4
_LEAST_SHOWN = 0.005
IGNORED = 128
"""The grey that stands for what a mask hides."""
_PIXELS_A_STRIP = 1_000_000


class View(BaseModel, frozen=True):
    size: Size | None = Field(default=None, description="The usual width and height of the images it was fitted on.")
    roi: Box | None = Field(default=None, description="The part of those that is looked at: x, y, width and height.")
    mask: str | None = Field(default=None, description="A PNG of that part, in base64. Black is ignored.")
    resolution: int | None = Field(default=None, description="The long side at which it is searched for defects.")
    window: Window | None = Field(default=None, description="The levels that it sees as black to white.")
    vectors: bool = Field(default=False, description="Whether it takes vectors, as long as `size` is wide.")

    @classmethod
    def around(cls, size: Size, roi: Box | None, mask: Image.Image | None) -> Self:
        """For images of this size. A mask narrows the region to the box around all that it shows."""
        left, top, width, height = roi or (0, 0, *size)
        if left + width > size[0] or top + height > size[1]:
            raise InputError(f"the region {left},{top},{width},{height} does not lie within {_pixels(size)} images")
        if mask is None:
            return cls(size=size, roi=roi)
        if not same_shape(mask.size, size):
            raise InputError(
                f"the mask is {_pixels(mask.size)} and the images are {_pixels(size)}: "
                "draw it on a picture of their shape"
            )
        shown = mask.convert("L").resize(size, Image.Resampling.NEAREST).crop((left, top, left + width, top + height))
        shown = shown.convert("1", dither=Image.Dither.NONE)
        if (bounds := shown.getbbox()) is None or np.asarray(shown.crop(bounds)).mean() < _LEAST_SHOWN:
            raise InputError("the mask hides nearly all of the region: white is looked at, and black is ignored")
        shown = shown.crop(bounds)
        box = (left + bounds[0], top + bounds[1], *shown.size)
        if np.asarray(shown).all():  # a plain rectangle, which the region alone describes
            return cls(size=size, roi=box)
        file = io.BytesIO()
        shown.save(file, "PNG")
        return cls(size=size, roi=box, mask=base64.b64encode(file.getvalue()).decode())

    @property
    def usual_size(self) -> Size:
        """A detector of release 0.1.0 has not stored it, and sees no more than this."""
        return self.size or (OVERVIEW_SIDE, OVERVIEW_SIDE)

    @property
    def region_size(self) -> Size:
        """In a usual image."""
        return self.roi[2:] if self.roi else self.usual_size

    @property
    def detail_area(self) -> float:
        """An image of another shape is searched in as many pixels as a usual one."""
        return (self.resolution or 0) ** 2 * min(self.region_size) / max(self.region_size)

    @property
    def smallest_flaw(self) -> int | None:
        """In pixels of a usual image."""
        return math.ceil(CELL / 2 * max(self.region_size) / self.resolution) if self.resolution else None

    def reduction(self, size: Size) -> int:
        """By how much a picture may be shrunk at once, stored either way up.

        The factors are those of JPEG's own scaled decoding, so that a JPEG and its PNG twin give the same frame.
        """
        most = min(size) / OVERVIEW_SIDE
        if self.resolution:
            most = min(most, math.sqrt(size[0] * size[1] / self.detail_area))
        return next((factor for factor in (8, 4, 2) if most >= factor), 1)

    def frame(self, upright: Upright) -> Frame:
        """The region is cut and masked before any resizing, so that nothing outside it bleeds in."""
        left, top, width, height = box = self.box_in(upright.size)
        factor = self.reduction((width, height))
        if upright.ready and not self.roi:
            reduced = upright.ready.reduce(factor) if factor > 1 else upright.ready
            return self.frame_of_reduced(reduced, factor, upright.size, box)
        reduced = Image.new("RGB", (-(-width // factor), -(-height // factor)))
        rows = factor * math.ceil(_PIXELS_A_STRIP / width / factor)
        shown = self.visible and self.visible.resize((width, height), Image.Resampling.NEAREST)
        for start in range(0, height, rows):
            end = min(start + rows, height)
            strip = upright.piece((left, top + start, left + width, top + end))
            if shown:
                ignored = Image.new("RGB", strip.size, (IGNORED,) * 3)
                strip = Image.composite(strip.convert("RGB"), ignored, shown.crop((0, start, width, end)))
            reduced.paste(strip.reduce(factor), (0, start // factor))
        return self.frame_of_reduced(reduced, factor, upright.size, box)

    def frame_of_reduced(
        self, region: Image.Image, factor: int, size: Size, box: Box, turn: Image.Transpose | None = None
    ) -> Frame:
        """`region` has been shrunk by `factor`, so its last row and column are partial, and it has yet to `turn`."""
        order = -1 if swaps_sides(turn) else 1
        across, down = (side / factor for side in box[2:][::order])

        def at(target: tuple[int, ...]) -> np.ndarray:
            small = region if target == region.size else resampled(region, target, (across, down))  # type: ignore[arg-type]
            return np.asarray((small if turn is None else small.transpose(turn)).convert("RGB"))

        overview = at(tuple(min(side, OVERVIEW_SIDE) for side in region.size))
        if not self.resolution:
            return Frame(overview, size, box, visible=self.visible)
        return Frame(overview, size, box, at(self.detail_size(box)[::order]), self.visible)

    def detail_size(self, box: Box) -> Size:
        return with_area(box[2:], self.detail_area, CELL, MOST_STRETCH * (self.resolution or 0))

    @cached_property
    def visible(self) -> Image.Image | None:
        return Image.open(io.BytesIO(base64.b64decode(self.mask))).convert("L") if self.mask else None

    def box_in(self, size: Size) -> Box:
        """The same camera at another resolution has the same region."""
        if self.roi is None or self.size is None:
            return (0, 0, *size)
        if not same_shape(size, self.size):
            raise InputError(
                f"this image is {_pixels(size)}, but the detector looks at a region of {_pixels(self.size)} images: "
                "send whole frames of that shape"
            )
        (left, width), (top, height) = (
            _scaled_span(self.roi[axis], self.roi[axis + 2], self.size[axis], size[axis]) for axis in (0, 1)
        )
        return left, top, width, height


WHOLE = View()
"""All of the picture, as an overview alone."""


def _scaled_span(start: int, length: int, old: int, new: int) -> tuple[int, int]:
    """Rounded inwards, but never to nothing."""
    first = min(-(-start * new // old), new - 1)
    return first, max(1, (start + length) * new // old - first)


def same_shape(first: Size, second: Size) -> bool:
    return math.isclose(first[0] * second[1], first[1] * second[0], rel_tol=SHAPE_TOLERANCE)


def _pixels(size: Size) -> str:
    return f"{size[0]} x {size[1]}"
