"""Reading images a second time without holding them in memory."""

import zlib
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self
from weakref import finalize

from oodflow.errors import InputError, UnavailableError
from oodflow.inputs.decode import Picture
from oodflow.inputs.items import Item


class Spool:
    """Keeps items for a second reading. A file on a disk is read again, and the rest wait in a temporary folder."""

    def __init__(self) -> None:
        self._folder: TemporaryDirectory[str] | None = None
        self._numbers = count()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._folder:
            self._folder.cleanup()

    def keep(self, item: Item, picture: Picture) -> tuple[Item, int]:
        """A lasting item that gives `picture`, which has just been read from `item`; and the bytes written for it."""
        data = Item.holding(item.name, picture).file_bytes()
        if item.lasting:
            return _unchanged(item, zlib.crc32(data)), 0
        return self._written(item, data), len(data)

    def _written(self, item: Item, data: bytes) -> Item:
        try:
            self._folder = self._folder or TemporaryDirectory(prefix="oodflow-")
            path = Path(self._folder.name, str(next(self._numbers)))
            path.write_bytes(data)
        except OSError as error:
            raise UnavailableError(
                f"cannot write a temporary file ({error.strerror}): set TMPDIR to a roomy folder"
            ) from error
        kept = Item(item.name, path.read_bytes, True, item.time)
        finalize(kept, path.unlink, missing_ok=True)
        return kept


def _unchanged(item: Item, checksum: int) -> Item:
    def read() -> bytes:
        data = item.file_bytes()
        if zlib.crc32(data) != checksum:
            raise InputError("the file has changed since it was first read")
        return data

    return Item(item.name, read, lasting=True)
