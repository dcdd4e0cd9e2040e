"""Whatever a caller passes as images, as named files. NumPy and Pillow are used only by a caller who has them."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from oodflow_client.errors import ClientError

Images = str | os.PathLike[str] | bytes | IO[bytes] | Iterable[Any]
"""A path to a file or a folder, an open file or its bytes, a PIL image, an array, a (name, bytes) pair, or many."""


class File(NamedTuple):
    name: str
    content: bytes | Path
    in_folder: bool = False

    def read(self) -> bytes:
        return self.content if isinstance(self.content, bytes) else self.content.read_bytes()

    @property
    def name_in_a_job(self) -> str:
        """A job takes a name with a slash for a folder's file, and passes over it unless it is a picture."""
        return self.name if self.in_folder else self.name.replace(os.sep, "/").rpartition("/")[2]

    def as_part(self, name: str) -> tuple[str, Any]:
        return name, self.content if isinstance(self.content, bytes) else _OnDisk(self.content)


def files_of(images: Images) -> Iterator[File]:
    """Those without a name are called `#0`, `#1`, ... by their position."""
    for position, file in enumerate(_files(images)):
        yield file._replace(name=os.fsencode(file.name).decode(errors="backslashreplace") or f"#{position}")


def _files(images: Any) -> Iterator[File]:
    if isinstance(images, str | os.PathLike):
        yield from _at(Path(images))
    elif isinstance(images, bytes | bytearray | memoryview):
        yield File("", bytes(images))
    elif isinstance(images, tuple) and list(map(type, images)) == [str, bytes]:
        yield File(*images)
    elif hasattr(images, "read"):
        yield File(name if isinstance(name := getattr(images, "name", ""), str) else "", images.read())
    elif hasattr(images, "getexif"):
        yield File("", _lossless(images))
    elif hasattr(images, "__array__"):
        values = sys.modules["numpy"].asarray(images.detach().cpu() if hasattr(images, "detach") else images)
        yield from _files(values.tolist()) if values.dtype.kind in "OU" else [File("", _npy(values))]
    elif isinstance(images, Iterable):
        for each in images:
            yield from _files(each)
    else:
        raise ClientError(f"cannot send a {type(images).__name__}: pass paths, bytes, PIL images or arrays")


def _at(path: Path) -> Iterator[File]:
    if not path.is_dir():
        if not path.exists():
            raise ClientError(f"{path}: no such file or folder")
        yield File(path.as_posix(), path if path.is_file() else path.read_bytes())
        return
    top, walked = path.resolve().name.lstrip(".") or "folder", set()
    for folder, folders, names in os.walk(path, followlinks=True):
        walked.add(os.path.realpath(folder))
        folders[:] = sorted(
            each for each in folders if each[0] != "." and os.path.realpath(Path(folder, each)) not in walked
        )
        for file in (Path(folder, name) for name in sorted(names) if name[0] != "."):
            if file.is_file():
                yield File(f"{top}/{file.relative_to(path).as_posix()}", file, in_folder=True)


def _lossless(image: Any) -> bytes:
    kept = {"exif": image.getexif(), "icc_profile": image.info.get("icc_profile")}
    form = "PNG" if image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16") else "TIFF"
    image.save(file := io.BytesIO(), form, compress_level=1, **kept)
    return file.getvalue()


def _npy(values: Any) -> bytes:
    sys.modules["numpy"].save(file := io.BytesIO(), values)
    return file.getvalue()


class _OnDisk:
    """What httpx needs of a file. It is open only during a read, so that a form may have any number."""

    def __init__(self, path: Path) -> None:
        self._path, self._position = path, 0

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (self._path.stat().st_size if whence == os.SEEK_END else 0)
        return self._position

    def read(self, size: int) -> bytes:
        with self._path.open("rb") as file:
            file.seek(self._position)
            self._position += len(data := file.read(size))
        return data
