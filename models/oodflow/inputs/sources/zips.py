"""The members of a zip archive, read with `zipfile`."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from oodflow.errors import InputError, LimitError
from oodflow.inputs.limits import MEGABYTE

ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_MOST_DIRECTORY_BYTES = 64 * MEGABYTE
"""`zipfile` holds the whole directory in memory, at about ten times its size."""
_ENCRYPTED = 0x1
_UTF_8 = 0x800


class Zip:
    """An open archive. It leaves its stream open."""

    def __init__(self, stream: IO[bytes]) -> None:
        guarded = _BoundedReads(stream, _MOST_DIRECTORY_BYTES)
        try:
            self._archive = ZipFile(guarded)
        except BadZipFile as error:
            raise BadZipFile("its directory is missing or damaged") from error
        guarded.most_bytes = None

    def members(self) -> Iterator[tuple[str, ZipInfo]]:
        """Each file's name and entry, in the archive's order."""
        for info in self._archive.infolist():
            name = _name(info)
            if name and not name.endswith("/"):
                yield name, info

    def open(self, info: ZipInfo) -> IO[bytes]:
        if info.flag_bits & _ENCRYPTED:
            raise InputError("the zip is encrypted: pack it again without a password")
        # The standard library inflates bzip2 and LZMA without a bound, whatever size the directory states.
        if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise InputError(
                f"zip method {info.compress_type} is not supported: pack it again with Deflate, or as a tar"
            )
        return self._archive.open(info)


def _name(info: ZipInfo) -> str:
    name = info.filename
    if not info.flag_bits & _UTF_8:
        with suppress(UnicodeError):  # macOS and Linux write UTF-8 without setting the flag
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


class _BoundedReads:
    """A stream that refuses one large read, which is how `zipfile` takes in a directory."""

    def __init__(self, stream: IO[bytes], most_bytes: int | None) -> None:
        self._stream = stream
        self.most_bytes = most_bytes

    def read(self, size: int = -1) -> bytes:
        if self.most_bytes is not None and size > self.most_bytes:
            raise LimitError(
                f"its directory is over the limit of {self.most_bytes // MEGABYTE} MB, or about 700,000 files: "
                "split it, or pack it as a tar"
            )
        return self._stream.read(size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def tell(self) -> int:
        return self._stream.tell()

    def seekable(self) -> bool:
        return True
