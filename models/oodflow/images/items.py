"""One named input, not yet read."""

import io
from collections.abc import Callable
from dataclasses import dataclass

from oodflow.errors import InputError
from oodflow.images.decode import Picture, upright_image
from oodflow.images.limits import NO_LIMITS


@dataclass(frozen=True)
class Item:
    name: str
    read: Callable[[], Picture]
    """Raises `InputError`. Archives are streamed, so call it before asking for the next item."""
    lasting: bool = False
    """Whether it is a file on a disk, which can be read again later."""

    @classmethod
    def holding(cls, name: str, picture: Picture) -> "Item":
        return cls(name, lambda: picture)

    @classmethod
    def broken(cls, name: str, error: InputError) -> "Item":
        def fail() -> Picture:
            raise error

        return cls(name, fail)

    def file_bytes(self) -> bytes:
        """The item as an image file that decodes to the same frame."""
        picture = self.read()
        if isinstance(picture, bytes):
            return picture
        upright_image(picture, NO_LIMITS).save(buffer := io.BytesIO(), "PPM")
        return buffer.getvalue()
