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
from zipfile import BadZipFile, ZipExtFile

from oodflow.errors import InputError, LimitError
from oodflow.inputs.formats import filetypes
from oodflow.inputs.formats.multiframe import EVERY_FRAME, FrameSampling
from oodflow.inputs.items import Item
from oodflow.inputs.limits import DEFAULT_LIMITS, MEGABYTE, ImageLimits
from oodflow.inputs.sources import folders, fragments, frame_iterator, lists, stacks, tars, urls, zips

Opener = Callable[[], AbstractContextManager[IO[bytes]]]
_GZIP_MAGIC = b"\x1f\x8b"
_DAMAGE = (
    *(OSError, EOFError, BadZipFile, tarfile.TarError, zlib.error, struct.error, NotImplementedError),
    *(ValueError, TypeError, OverflowError, RecursionError, SyntaxError, TokenError),  # from nonsense in a header
)
_NAMED_SKIPS = 1000

skips = logging.getLogger("oodflow.skipped")


class Reader:
    """Streams items, counts the other files that it skips, and holds what it expands to a budget of bytes."""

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

    @property
    def budget(self) -> float:
        """The bytes that it may still expand."""
        return self._budget

    def from_stream(self, name: str, stream: IO[bytes], reopen: Opener | None = None) -> Iterator[Item]:
        """Read a seekable file of any kind, judged by its bytes."""
        with naming(name):
            stream.seek(0)
            head = filetypes.read_head(stream)
            stream.seek(0)
            yield from self._unpacked(name, stream, head) or self._from_picture(name, stream, head, reopen)

    def from_upload(self, name: str, stream: IO[bytes]) -> Iterator[Item]:
        """Read an uploaded file. One that is named by a path lay in a dropped folder, and follows its rules."""
        if "/" not in name:
            yield from self.from_stream(name, stream)
        elif filetypes.is_hidden(name):
            self._skip(name)
        else:
            size = stream.seek(0, os.SEEK_END)
            self._spend(size)
            yield from self._member(name, lambda: size, partial(_rewound, stream))

    def from_path(self, path: str) -> Iterator[Item]:
        """Read a file or a folder. Only a file that the caller names here is read as a list of paths."""
        with naming(_printable(path)):
            if lists.is_list(path):
                for line in lists.lines(path):
                    yield from self._listed(line, path)
                return
        yield from self._from_file_or_folder(path)

    def from_member(self, path: str) -> Iterator[Item]:
        """Read a file of a folder, which is skipped unless it is a picture."""
        return self._member(_printable(path), partial(_size, path), partial(_open_regular, path), True)

    def _listed(self, line: str, listed_in: str) -> Iterator[Item]:
        try:
            yield from self._from_file_or_folder(lists.locate(line, listed_in))
        except InputError as error:
            yield Item.broken(urls.without_secrets(line) if urls.is_url(line) else line, error)

    def _from_file_or_folder(self, path: str) -> Iterator[Item]:
        fragment = fragments.split(path)
        if fragment:
            yield from self._from_fragment(*fragment)
        elif os.path.isdir(path):
            yield from self._from_folder(path)
        elif not os.path.exists(path):
            raise no_such_file(path)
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

    def _from_folder(self, folder: str) -> Iterator[Item]:
        for path, error in folders.walk(folder, lambda path: self._skip(_printable(path))):
            if error:
                yield Item.broken(_printable(path), InputError(f"the folder cannot be read: {_cause(error)}"))
            else:
                yield from self.from_member(path)

    def _unpacked(self, name: str, stream: IO[bytes], head: bytes) -> Iterator[Item] | None:
        """The items of an archive or an array. None for any other file."""
        if head.startswith(zips.ZIP_MAGIC):
            return self._from_zip(name, stream)
        if head.startswith(_GZIP_MAGIC):
            return self._from_gzip(name, stream)
        return self._from_tar_or_stack(name, stream, head)

    def _from_picture(self, name: str, stream: IO[bytes], head: bytes, reopen: Opener | None) -> Iterator[Item]:
        size = stream.seek(0, os.SEEK_END)
        self._spend(size)
        frames = None
        if filetypes.multiframe_kind(head):
            frames = frame_iterator.items(name, stream, self.limits, self._sampling)
        yield from frames or [self._still(name, head, lambda: size, reopen or partial(_rewound, stream), bool(reopen))]

    def _from_zip(self, name: str, stream: IO[bytes]) -> Iterator[Item]:
        archive = zips.Zip(stream)
        members = list(archive.members())
        size = sum(info.file_size for _, info in members)
        self._check(size)
        if members and all(path.endswith(".npy") for path, _ in members):  # an .npz
            images = dict(members).get("images.npy")
            if images is None:
                keys = ", ".join(path.removesuffix(".npy") for path, _ in members[:100])
                raise InputError(f"no array is called 'images' (found: {keys}): use numpy.savez(file, images=...)")
            yield from stacks.read_npy(name, archive.open(images), self.limits, self._spend)
            return
        self._spend(size)
        for path, info in members:
            yield from self._archived(name, path, info.file_size, partial(archive.open, info))

    def _from_gzip(self, name: str, stream: IO[bytes]) -> Iterator[Item]:
        plain: Any = gzip.GzipFile(fileobj=stream, mode="rb")
        items = self._from_tar_or_stack(name, plain, peek(plain, tars.BLOCK))
        if items is None:
            raise InputError("a gzip file must hold a tar archive, an .npy array or IDX images")
        yield from items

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
                    head = filetypes.read_head(member)
                    copy.write(head)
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
            yield from pictures or [self._still(name, head, size, opener, lasting)]

    def _still(self, name: str, head: bytes, size: Callable[[], int], opener: Opener, lasting: bool) -> Item:
        """An item for one image. If `head` is the whole file, the first read takes that, and then lets go of it."""
        unread = [head] if head and len(head) == size() <= self.limits.max_bytes else []
        return Item(name, lambda: unread.pop() if unread else self._read(size(), opener), lasting)

    def _skip(self, name: str) -> None:
        self.skipped += 1
        if len(self.skipped_files) < _NAMED_SKIPS:
            self.skipped_files.append(name)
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


def no_such_file(path: str) -> InputError:
    if urls.is_url(path):
        return InputError(f"{urls.without_secrets(path)}: no such file or folder. Only oodflow watch reads a URL")
    return InputError(f"{_printable(path)}: no such file or folder")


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
    """The path as valid text, since a name that is not UTF-8 would break JSON and terminals."""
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
    """As much of a file as tells its type. Damage further on is left for the reading of it to report."""
    for read in (filetypes.read_head, lambda stream: stream.read(tars.BLOCK)):
        with suppress(InputError, *_DAMAGE), opener() as stream:
            return read(stream)
    return b""


def _seekable(opener: Opener, files: ExitStack) -> IO[bytes]:
    stream = files.enter_context(opener())
    if not isinstance(stream, ZipExtFile):
        return stream
    copy = files.enter_context(SpooledTemporaryFile(16 * MEGABYTE))  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    return copy
