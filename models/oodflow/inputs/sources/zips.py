"""Walking a zip's directory one entry at a time.

`zipfile.ZipFile` keeps about 600 bytes for every member, so its memory grows with a batch. Only the directory is read
here; decompression and checksums stay with the standard library.
"""

import os
import struct
from collections.abc import Iterator
from typing import IO
from zipfile import BadZipFile, ZipExtFile, ZipInfo

from oodflow.errors import InputError

ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_END = struct.Struct("<4s8xII")
_END_64 = struct.Struct("<4s36xQQ")
_LOCATOR_64_BYTES = 20
_ENTRY = struct.Struct("<4s4xHH4xIIIHHH8xI")
_LOCAL = struct.Struct("<4s22xHH")
_IN_EXTRA = 0xFFFFFFFF
_ENCRYPTED = 1


def members(archive: IO[bytes]) -> Iterator[ZipInfo]:
    size, position = _directory(archive)
    end = position + size
    while position < end:
        archive.seek(position)
        magic, flags, method, crc, packed, expanded, name_size, extra_size, comment_size, offset = _ENTRY.unpack(
            archive.read(_ENTRY.size)
        )
        if magic != b"PK\x01\x02":
            raise BadZipFile("its directory is damaged")
        info = ZipInfo(archive.read(name_size).replace(b"\\", b"/").decode(errors="backslashreplace"))
        wide = _wide_fields(archive.read(extra_size))
        info.file_size, info.compress_size, info.header_offset = (
            next(wide, value) if value == _IN_EXTRA else value for value in (expanded, packed, offset)
        )
        info.flag_bits, info.compress_type, info.CRC = flags, method, crc
        position += _ENTRY.size + name_size + extra_size + comment_size
        if info.filename and not info.is_dir():
            yield info


def open_member(archive: IO[bytes], info: ZipInfo) -> IO[bytes]:
    if info.flag_bits & _ENCRYPTED:
        raise InputError("the zip is encrypted: pack it again without a password")
    # The standard library inflates bzip2 and LZMA without a bound, whatever size the directory states.
    if info.compress_type not in (0, 8):
        raise InputError(f"zip method {info.compress_type} is not supported: pack it again with Deflate, or as a tar")
    archive.seek(info.header_offset)
    magic, name_size, extra_size = _LOCAL.unpack(archive.read(_LOCAL.size))
    if magic != ZIP_MAGIC[0]:
        raise BadZipFile("a member's header is damaged")
    archive.seek(name_size + extra_size, os.SEEK_CUR)
    return ZipExtFile(archive, "r", info)  # type: ignore[return-value]


def _directory(archive: IO[bytes]) -> tuple[int, int]:
    """The directory's size and offset, from the records at the end of the file."""
    archive.seek(max(0, archive.seek(0, os.SEEK_END) - 2**16 - 128))
    tail = archive.read()
    if (end := tail.rfind(ZIP_MAGIC[1])) < 0:
        raise BadZipFile("its directory is missing")
    end_64 = end - _LOCATOR_64_BYTES - _END_64.size
    wide = end_64 >= 0 and tail.startswith(b"PK\x06\x06", end_64)
    _, size, offset = _END_64.unpack_from(tail, end_64) if wide else _END.unpack_from(tail, end)
    return size, offset


def _wide_fields(extra: bytes) -> Iterator[int]:
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        if kind == 1:
            yield from struct.unpack_from(f"<{size // 8}Q", extra, 4)
        extra = extra[4 + size :]
