"""One named input, not yet read."""

import io
from collections.abc import Callable
from dataclasses import dataclass

from oodflow.errors import InputError
from oodflow.inputs.decode import Picture, naming_the_cause, opened, upright_image
from oodflow.inputs.formats.multiframe import MultiFrameReader
from oodflow.inputs.formats.rasters import Raster
from oodflow.inputs.limits import NO_LIMITS


@dataclass(frozen=True)
class Item:
    name: str
    read: Callable[[], Picture]
    """Raises `InputError`. Archives are streamed, so call it before asking for the next item."""
    lasting: bool = False
    """Whether it is a file on a disk, which can be read again later."""
    time: float | None = None
    """Of a video's frame, in seconds."""
    place: tuple[MultiFrameReader, int] | None = None
    """The file of many pictures that it is in, and its number there."""

    @classmethod
    def holding(cls, name: str, picture: Picture) -> "Item":
        return cls(name, lambda: picture)

    @classmethod
    def broken(cls, name: str, error: InputError) -> "Item":
        def fail() -> Picture:
            raise error

        return cls(name, fail)

    def failing(self, error: InputError) -> "Item":
        return Item(self.name, Item.broken(self.name, error).read, time=self.time)

    def file_bytes(self) -> bytes:
        """The item as an image file that decodes to the same frame."""
        picture = self.read()
        if isinstance(picture, bytes):
            return picture
        with naming_the_cause():
            image = opened(picture, NO_LIMITS)
            if isinstance(image, Raster) and (image.values.dtype != "uint8" or image.white != 255):
                from oodflow.inputs.formats import tiffs

                return tiffs.encoded(image)
        buffer = io.BytesIO()
        upright_image(image, NO_LIMITS).save(buffer, "PPM")
        return buffer.getvalue()
