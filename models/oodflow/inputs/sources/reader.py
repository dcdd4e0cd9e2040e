"""Files, folders and archives as a stream of named items."""

import gzip
import logging
import math
import os
import shutil
import struct
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from tempfile import SpooledTemporaryFile
from tokenize import TokenError
from typing import IO, Any
from zipfile import BadZipFile, ZipExtFile, ZipInfo

from oodflow.errors import InputError, LimitError
from oodflow.inputs.formats import filetypes
from oodflow.inputs.formats.multiframe import EVERY_FRAME, FrameSampling
from oodflow.inputs.items import Item
from oodflow.inputs.limits import DEFAULT_LIMITS, MEGABYTE, ImageLimits
from oodflow.inputs.sources import fragments, frame_iterator, lists, stacks, tars, zips

Opener = Callable[[], AbstractContextManager[IO[bytes]]]
_GZIP_MAGIC = b"\x1f\x8b"
_DAMAGE = (
    *(OSError, EOFError, BadZipFile, tarfile.TarError, zlib.error, struct.error),
    *(ValueError, TypeError, OverflowError, RecursionError, SyntaxError, TokenError),  # from nonsense in a header
)
_NAMED_SKIPS = 1000

skips = logging.getLogger("oodflow.skipped")


class Reader:
    """Streams items, counts the clutter that it skips, and holds what it expands to a budget of bytes."""

    def __init__(
        self,
        limits: ImageLimits = DEFAULT_LIMITS,
        budget: float = math.inf,
        over_budget: str = "",
        sampling: FrameSampling = EVERY_FRAME,
    ) -> None:
        self.limits = limits
        self.skipped = 0
        self.skipped_files: list[str] = []
        self._sampling = sampling
        self._budget = budget
        self._over_budget = over_budget

    def from_stream(self, name: str, stream: IO[bytes], reopen: Opener | None = None) -> Iterator[Item]:
        """Read a seekable file of any kind, judged by its bytes."""
        with naming(name):
            head = peek(stream, tars.BLOCK)
            if head.startswith(zips.ZIP_MAGIC):
                yield from self._from_zip(name, stream)
            elif head.startswith(_GZIP_MAGIC):
                yield from self._from_gzip(name, stream)
            elif rows := self._from_tar_or_stack(name, stream, head):
                yield from rows
            else:
                self._spend(size := stream.seek(0, os.SEEK_END))
                pictures = filetypes.multiframe_kind(head) and frame_iterator.items(
                    name, stream, self.limits, self._sampling
                )
                read = partial(self._read, size, reopen or partial(_rewound, stream))
                yield from pictures or [Item(name, read, bool(reopen))]

    def from_upload(self, name: str, stream: IO[bytes]) -> Iterator[Item]:
        """Browsers name the files of a dropped folder by their paths. Those follow a folder's rules."""
        if "/" not in name:
            yield from self.from_stream(name, stream)
        elif filetypes.is_hidden(name):
            self._skip(name)
        else:
            self._spend(size := stream.seek(0, os.SEEK_END))
            yield from self._member(name, lambda: size, partial(_rewound, stream))

    def from_path(self, path: str) -> Iterator[Item]:
        """Only a file that the caller names here is read as a list of paths."""
        if (
            path.lower().endswith(".txt")
            and os.path.isfile(path)
            and not filetypes.is_picture(_head(partial(_open_regular, path)))
        ):
            with naming(_printable(path)):
                for line in lists.lines(path):
                    yield from self._listed(line, path)
        else:
            yield from self._from_file_or_folder(path)

    def from_member(self, path: str) -> Iterator[Item]:
        """A file of a folder."""
        return self._member(_printable(path), partial(_size, path), partial(_open_regular, path), True)

    def _listed(self, line: str, listed_in: str) -> Iterator[Item]:
        try:
            yield from self._from_file_or_folder(lists.locate(line, listed_in))
        except InputError as error:
            yield Item.broken(_printable(line), error)

    def _from_file_or_folder(self, path: str) -> Iterator[Item]:
        fragment = fragments.split(path)
        if fragment:
            yield from self._from_fragment(*fragment)
        elif os.path.isdir(path):
            yield from self._from_folder(path, ancestors=())
        elif not os.path.exists(path):
            raise InputError(f"{_printable(path)}: no such file or folder")
        else:
            with naming(_printable(path)):
                stream = open(path, "rb")  # noqa: SIM115
            reopen = partial(_open_regular, path) if os.path.isfile(path) else None
            with stream:
                yield from self.from_stream(_printable(path), stream, reopen)

    def _from_fragment(self, path: str, number: int) -> Iterator[Item]:
        """One picture of a file. It was asked for by name, so no frame sampling applies."""
        whole = _printable(path)
        count = 0
        for item in type(self)(self.limits)._from_file_or_folder(path):
            if item.name == f"{whole}#{number}":
                yield item
                return
            if item.name == whole:
                with naming(whole):
                    item.read()  # if the file is damaged, that is the cause to give
            count += item.name.startswith(f"{whole}#")
        numbers = f"its pictures are #0 to #{count - 1}" if count else "it is no video, stack or array"
        raise InputError(f"{whole} has no picture #{number}: {numbers}")

    def _from_folder(self, folder: str, ancestors: tuple[str, ...]) -> Iterator[Item]:
        if (real := os.path.realpath(folder)) in ancestors:  # a link back up the tree
            self._skip(_printable(folder))
            return
        try:
            names = sorted(os.listdir(folder))
        except OSError as error:
            yield Item.broken(_printable(folder), InputError(f"the folder cannot be read: {_cause(error)}"))
            return
        for name in names:
            path = os.path.join(folder, name)
            if filetypes.is_hidden(name):
                self._skip(_printable(path))
            elif os.path.isdir(path):
                yield from self._from_folder(path, (*ancestors, real))
            else:
                yield from self.from_member(path)

    def _from_zip(self, name: str, stream: IO[bytes]) -> Iterator[Item]:
        arrays, others, size = list[ZipInfo](), 0, 0
        for info in zips.members(stream):
            size += info.file_size
            self._check(size)
            if not info.filename.endswith(".npy"):
                others += 1
            elif len(arrays) < 100:
                arrays.append(info)
        if arrays and not others:  # an .npz
            if not (found := [info for info in arrays if info.filename == "images.npy"]):
                keys = ", ".join(info.filename.removesuffix(".npy") for info in arrays)
                raise InputError(f"no array is called 'images' (found: {keys}): use numpy.savez(file, images=...)")
            yield from stacks.read_npy(name, zips.open_member(stream, found[0]), self.limits, self._spend)
            return
        self._spend(size)
        for info in zips.members(stream):
            yield from self._archived(name, info.filename, info.file_size, partial(zips.open_member, stream, info))

    def _from_gzip(self, name: str, stream: IO[bytes]) -> Iterator[Item]:
        plain: Any = gzip.GzipFile(fileobj=stream, mode="rb")
        if not (rows := self._from_tar_or_stack(name, plain, peek(plain, tars.BLOCK))):
            raise InputError("a gzip file must hold a tar archive, an .npy array or IDX images")
        yield from rows

    def _from_tar_or_stack(self, name: str, stream: IO[bytes], head: bytes) -> Iterator[Item] | None:
        if head.startswith(stacks.NPY_MAGIC):
            return stacks.read_npy(name, stream, self.limits, self._spend)
        if head.startswith(stacks.IDX_IMAGES_MAGIC):
            return stacks.read_idx(name, stream, self.limits, self._spend)
        return self._from_tar(name, stream) if head.startswith(b"ustar", 257) else None

    def _from_tar(self, name: str, stream: IO[bytes]) -> Iterator[Item]:
        for info, member in tars.members(stream):
            self._spend(info.size + tars.BLOCK)
            if member is None:
                yield from self._archived(name, info.name, 0, _refuse_link)
            else:
                # A tar stream cannot go back, and a member may be opened twice: to judge it and to read it.
                with SpooledTemporaryFile(self.limits.max_bytes) as copy:
                    copy.write(head := member.read(filetypes.HEAD_BYTES))
                    if info.size <= self.limits.max_bytes or filetypes.multiframe_kind(head):
                        shutil.copyfileobj(member, copy)
                    yield from self._archived(name, info.name, info.size, partial(_rewound, copy))

    def _archived(self, archive: str, path: str, size: int, opener: Opener) -> Iterator[Item]:
        if filetypes.is_hidden(path):
            self._skip(f"{archive}/{path}")
        else:
            yield from self._member(f"{archive}/{path.removeprefix('./')}", lambda: size, opener)

    def _member(self, name: str, size: Callable[[], int], opener: Opener, lasting: bool = False) -> Iterator[Item]:
        head = _head(opener)
        if not (filetypes.is_picture(head) or filetypes.is_named_as_picture(name)):
            self._skip(name)
            return
        with ExitStack() as files:
            pictures = None
            try:
                if filetypes.multiframe_kind(head):
                    pictures = frame_iterator.items(name, _seekable(opener, files), self.limits, self._sampling)
            except _DAMAGE as error:
                pictures = iter([Item.broken(name, InputError(f"cannot be read: {_cause(error)}"))])
            yield from pictures or [Item(name, lambda: self._read(size(), opener), lasting)]

    def _skip(self, name: str) -> None:
        self.skipped += 1
        self.skipped_files += [name][: _NAMED_SKIPS - len(self.skipped_files)]
        skips.info("%s", name)

    def _read(self, size: int, opener: Opener) -> bytes:
        self.limits.check_bytes(size)
        try:
            with opener() as stream:
                return stream.read(size)
        except _DAMAGE as error:
            raise InputError(f"cannot be read: {_cause(error)}") from error

    def _check(self, size: int) -> None:
        if size > self._budget:
            raise LimitError(self._over_budget)

    def _spend(self, size: int) -> None:
        self._check(size)
        self._budget -= size


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put the file's name before an error that spoils all of it."""
    named = f"{name}: " if name else ""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{named}{error}") from None
    except _DAMAGE as error:
        raise InputError(f"{named}cannot be read, or is truncated or damaged: {_cause(error)}") from error


@contextmanager
def _rewound(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    stream.seek(0)
    yield stream


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def peek(stream: IO[bytes], size: int) -> bytes:
    stream.seek(0)
    head = stream.read(size)
    stream.seek(0)
    return head


def _printable(path: str) -> str:
    """A name that is not UTF-8 would break JSON and terminals."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _size(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def _open_regular(path: str) -> IO[bytes]:
    if not os.path.isfile(path):  # opening a pipe would block for ever
        raise InputError("cannot be read: a broken link, or not a regular file")
    return open(path, "rb")


def _refuse_link() -> IO[bytes]:
    raise InputError("a link inside an archive is not followed: pack with tar --dereference --hard-dereference")


def _head(opener: Opener) -> bytes:
    with suppress(InputError, *_DAMAGE), opener() as stream:
        return stream.read(filetypes.HEAD_BYTES)
    return b""


def _seekable(opener: Opener, files: ExitStack) -> IO[bytes]:
    if not isinstance(stream := files.enter_context(opener()), ZipExtFile):
        return stream
    shutil.copyfileobj(stream, copy := files.enter_context(SpooledTemporaryFile(16 * MEGABYTE)))  # noqa: SIM115
    return copy
