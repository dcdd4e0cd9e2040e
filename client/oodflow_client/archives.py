"""Reading the members of zip and tar archives, and writing some of them to a new archive."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO, NamedTuple, cast

from oodflow_client import filetypes
from oodflow_client.files import DiskFile, File

DAMAGE = (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, tarfile.TarError, zlib.error)
"""What reading a damaged archive raises. `zipfile` raises RuntimeError for a member that is encrypted."""

_UTF_8_FLAG = 0x800


class Member(NamedTuple):
    name: str
    open: Callable[[], IO[bytes]]

    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(filetypes.HEAD_BYTES)


def members(archive: File) -> Iterator[Member]:
    """The files of an archive, in its order. Open each before asking for the next."""
    with archive.open() as stream:
        if filetypes.is_zip(archive.read(filetypes.HEAD_BYTES)):
            yield from _zip_members(stream)
        else:
            yield from _tar_members(stream)


def write_zip(chosen: Iterable[Member]) -> DiskFile:
    """A temporary zip of these members. It holds no dates, so that the same members give the same bytes."""
    copy = DiskFile.temporary()
    with zipfile.ZipFile(copy.path, "w") as archive:
        for member in chosen:
            with member.open() as source, archive.open(zipfile.ZipInfo(member.name), "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target)
    return copy


def _zip_members(stream: IO[bytes]) -> Iterator[Member]:
    with zipfile.ZipFile(stream) as archive:
        for info in archive.infolist():
            if not info.is_dir():
                yield Member(_zip_name(info), partial(archive.open, info))


def _zip_name(info: zipfile.ZipInfo) -> str:
    """Many programs write UTF-8 without saying so, and `zipfile` then reads it as code page 437."""
    if not info.flag_bits & _UTF_8_FLAG:
        with suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


def _tar_members(stream: IO[bytes]) -> Iterator[Member]:
    with tarfile.open(fileobj=stream, errors="backslashreplace") as archive:
        for info in archive:
            if not info.isdir():
                yield Member(info.name, partial(_open_tar_member, archive, info))


def _open_tar_member(archive: tarfile.TarFile, info: tarfile.TarInfo) -> IO[bytes]:
    if not info.isfile():
        raise tarfile.ExtractError(f"{info.name} is a link: pack with tar --dereference --hard-dereference")
    return cast(IO[bytes], archive.extractfile(info))
