"""One named input, not yet read."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oodflow.errors import InputError
from oodflow.images.arrays import array_to_image
from oodflow.images.colour import to_eight_bits
from oodflow.images.decode import Frame, Picture, decode
from oodflow.images.limits import ImageLimits


@dataclass(frozen=True)
class Item:
    name: str
    read: Callable[[], Picture]
    """Raises `InputError`. Archives are streamed, so call it before asking for the next item."""

    @classmethod
    def holding(cls, name: str, picture: Picture) -> "Item":
        return cls(name, lambda: picture)

    @classmethod
    def broken(cls, name: str, error: InputError) -> "Item":
        def fail() -> Picture:
            raise error

        return cls(name, fail)

    def frame(self, limits: ImageLimits) -> Frame:
        return decode(self.read(), limits)

    def file_bytes(self) -> bytes:
        """The item as an image file that decodes to the same frame."""
        picture = self.read()
        if isinstance(picture, bytes):
            return picture
        buffer = io.BytesIO()
        to_eight_bits(array_to_image(picture) if isinstance(picture, np.ndarray) else picture).save(buffer, "PPM")
        return buffer.getvalue()
