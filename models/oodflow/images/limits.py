"""How large one image may be."""

from dataclasses import dataclass

from oodflow.errors import LimitError

MEGABYTE = 2**20


@dataclass(frozen=True)
class ImageLimits:
    megabytes: float = 64
    megapixels: float = 128

    @property
    def max_bytes(self) -> int:
        return int(self.megabytes * MEGABYTE)

    @property
    def too_many_bytes(self) -> str:
        return f"the file is over the limit of {self.megabytes:g} MB an image (OODFLOW_MAX_IMAGE_MB)"

    def check_bytes(self, size: int) -> None:
        if size > self.max_bytes:
            raise LimitError(self.too_many_bytes)

    def check_pixels(self, width: int, height: int) -> None:
        if width * height > self.megapixels * 1e6:
            raise LimitError(
                f"{width} x {height} pixels is over the limit of {self.megapixels:g} megapixels an image "
                "(OODFLOW_MAX_IMAGE_MEGAPIXELS)"
            )


DEFAULT_LIMITS = ImageLimits()
NO_LIMITS = ImageLimits(megabytes=2**30, megapixels=2**30)
"""For a picture that has been admitted already."""
