"""Whatever a caller passes as images, as named files. NumPy and Pillow are used only by a caller who has them."""

import io
import os
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from oodflow_client import filetypes
from oodflow_client.errors import ClientError

Images = str | os.PathLike[str] | bytes | IO[bytes] | Iterable[Any]
"""A path to a file or a folder, an open file or its bytes, a PIL image, an array, a (name, bytes) pair, or many."""

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


class DiskFile:
    """A file that httpx can upload. It is open only during a read, so that a form may have any number of them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._position = 0

    @classmethod
    def temporary(cls) -> Self:
        """An empty file that is deleted with this object."""
        descriptor, path = tempfile.mkstemp(prefix="oodflow-upload-")
        os.close(descriptor)
        file = cls(Path(path))
        weakref.finalize(file, file.path.unlink, missing_ok=True)
        return file

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        start = self.path.stat().st_size if whence == os.SEEK_END else 0
        self._position = start + offset
        return self._position

    def read(self, size: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self._position)
            data = file.read(size)
        self._position += len(data)
        return data


class File(NamedTuple):
    name: str
    content: bytes | DiskFile
    in_folder: bool = False
    """Whether it was found in a folder, and not named by the caller."""

    def open(self) -> IO[bytes]:
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        try:
            return self.content.path.open("rb")
        except OSError as error:
            raise ClientError(f"{self.name} cannot be read: {error.strerror}") from error

    def read(self, size: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    @property
    def name_in_a_job(self) -> str:
        """A job takes a name with a slash for a folder's file, so the path of a named file is left out."""
        return self.name if self.in_folder else self.name.replace(os.sep, "/").rpartition("/")[2]


def files_of(images: Images) -> Iterator[File]:
    """Each input as a file. Those without a name are called `#0`, `#1`, ... by their position."""
    for position, file in enumerate(_files(images)):
        printable = os.fsencode(file.name).decode(errors="backslashreplace")
        yield file._replace(name=printable or f"#{position}")


def _files(images: Any) -> Iterator[File]:
    if isinstance(images, str | os.PathLike):
        yield from _from_path(Path(images))
    elif isinstance(images, bytes | bytearray | memoryview):
        yield File("", bytes(images))
    elif isinstance(images, tuple) and list(map(type, images)) == [str, bytes]:
        yield File(*images)
    elif hasattr(images, "read"):
        name = getattr(images, "name", "")
        yield File(name if isinstance(name, str) else "", images.read())
    elif hasattr(images, "getexif"):
        yield File("", _encode_losslessly(images))
    elif hasattr(images, "__array__"):
        yield from _from_array(images)
    elif isinstance(images, Iterable):
        for each in images:
            yield from _files(each)
    else:
        raise ClientError(f"cannot send a {type(images).__name__}: pass paths, bytes, PIL images or arrays")


def _from_path(path: Path) -> Iterator[File]:
    if path.is_dir():
        yield from _from_folder(path)
    elif path.is_file():
        yield File(path.as_posix(), DiskFile(path))
    elif path.exists():  # a pipe can be read only once
        yield File(path.as_posix(), path.read_bytes())
    else:
        raise ClientError(f"{path}: no such file or folder")


def _from_folder(root: Path) -> Iterator[File]:
    """Files are named from the folder's own name on, so that a server sees the subfolders but not where they lie."""
    top = root.resolve().name.lstrip(".") or "folder"
    walked = set()
    for folder, subfolders, names in os.walk(root, onerror=_refuse_folder, followlinks=True):
        walked.add(os.path.realpath(folder))
        subfolders[:] = [name for name in _visible(subfolders) if os.path.realpath(Path(folder, name)) not in walked]
        for name in _visible(names):
            path = Path(folder, name)
            if path.is_file():
                yield File(f"{top}/{path.relative_to(root).as_posix()}", DiskFile(path), in_folder=True)


def _visible(names: list[str]) -> list[str]:
    return sorted(name for name in names if not filetypes.is_hidden(name))


def _refuse_folder(error: OSError) -> None:
    raise ClientError(f"the folder {error.filename} cannot be read: {error.strerror}") from error


def _from_array(array: Any) -> Iterator[File]:
    numpy = sys.modules["numpy"]
    values = numpy.asarray(array.detach().cpu() if hasattr(array, "detach") else array)
    if values.dtype.kind in "OU":  # such as a column of paths
        yield from _files(values.tolist())
        return
    file = io.BytesIO()
    numpy.save(file, values)
    yield File("", file.getvalue())


def _encode_losslessly(image: Any) -> bytes:
    file = io.BytesIO()
    file_format = "PNG" if image.mode in _PNG_MODES else "TIFF"
    image.save(file, file_format, compress_level=1, exif=image.getexif(), icc_profile=image.info.get("icc_profile"))
    return file.getvalue()
