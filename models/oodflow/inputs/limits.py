"""How large one image may be."""

from dataclasses import dataclass

from oodflow.errors import LimitError

MEGABYTE = 2**20
_MOST_PAGES = 10_000
_LONGEST_SIDE = 250_000
"""Decoding and resizing take memory for each row and column, however few pixels there are."""


@dataclass(frozen=True)
class ImageLimits:
    megabytes: float = 64
    megapixels: float = 128
    frames: int = 1_000_000

    @property
    def max_bytes(self) -> int:
        return int(self.megabytes * MEGABYTE)

    @property
    def too_many_bytes(self) -> str:
        return f"the file is over the limit of {self.megabytes:g} MB an image (OODFLOW_MAX_IMAGE_MB)"

    def check_bytes(self, size: int) -> None:
        if size > self.max_bytes:
            raise LimitError(self.too_many_bytes)

    @property
    def too_many_pixels(self) -> str:
        return f"over the limit of {self.megapixels:g} megapixels an image (OODFLOW_MAX_IMAGE_MEGAPIXELS)"

    def check_pixels(self, width: int, height: int) -> None:
        if width * height > self.megapixels * 1e6:
            raise LimitError(f"{width} x {height} pixels is {self.too_many_pixels}")
        if max(width, height) > _LONGEST_SIDE:
            raise LimitError(f"{width} x {height} pixels is over the limit of {_LONGEST_SIDE:,} pixels a side")

    def check_frames(self, count: int) -> None:
        if count > self.frames:
            raise LimitError(f"over the limit of {self.frames:,} frames a file (OODFLOW_MAX_FRAMES): cut it into parts")

    def check_pages(self, count: int) -> None:
        self.check_frames(count)
        if count > _MOST_PAGES:
            raise LimitError(f"over the limit of {_MOST_PAGES:,} pages a file: cut it into parts")


def lift_pillows_limit() -> None:
    """For oodflow's own programs, in which these limits take its place. A host program keeps its own."""
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None


DEFAULT_LIMITS = ImageLimits()
NO_LIMITS = ImageLimits(megabytes=2**30, megapixels=2**30)
"""For a picture that has been admitted already."""
