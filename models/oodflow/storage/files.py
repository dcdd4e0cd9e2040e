"""Whole files under a folder or an object-store URL. A reader never sees half of one."""

import io
import os
import shutil
import time
import uuid
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISREG
from typing import IO

import fsspec
from fsspec.implementations.local import LocalFileSystem

from oodflow.errors import InputError

_PARTIAL = ".partial-"
_REMOVAL_TRIES = 3


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """An object store's client raises its own types when the server is away or the credentials are missing."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        raise OSError(f"cannot use the store: {error}") from error


class Files:
    """Paths are relative to the root. A failure of any back end is an `OSError`."""

    def __init__(self, url: str) -> None:
        try:
            # Other machines write here too, so a remembered listing would be wrong.
            self._system, root = fsspec.url_to_fs(url, use_listings_cache=False)
        except ImportError as error:
            remedy = "for s3://, run pip install '.[s3]' in oodflow's source folder"
            raise InputError(f"the store {url} needs another package ({error}): {remedy}") from error
        except ValueError as error:
            raise InputError(f"the store {url} is neither a folder nor an s3:// URL") from error
        self._root = root.rstrip("/")
        self._local = isinstance(self._system, LocalFileSystem)

    @_as_os_errors()
    def read(self, path: str) -> bytes | None:
        try:
            if self._local:  # several times faster than fsspec, and each score request reads a file
                with open(self._full(path), "rb", buffering=0) as file:
                    return file.readall()
            data: bytes = self._system.cat_file(self._full(path))
        except FileNotFoundError:
            return None
        return data

    def exists(self, path: str) -> bool:
        return self.stamp(path) is not None

    @_as_os_errors()
    def stamp(self, path: str) -> Hashable | None:
        """A value that changes whenever the file is replaced, even by a restored copy. None if there is no file."""
        try:
            if self._local:
                status = os.stat(self._full(path))
                return (status.st_ino, status.st_ctime_ns, status.st_size) if S_ISREG(status.st_mode) else None
            info = self._system.info(self._full(path))
        except (FileNotFoundError, NotADirectoryError):  # fsspec's own isfile() would take an outage for absence
            return None
        return repr(info) if info["type"] == "file" else None

    @_as_os_errors()
    def names(self, folder: str) -> list[str]:
        try:
            paths = os.listdir(self._full(folder)) if self._local else self._system.ls(self._full(folder), detail=False)
        except FileNotFoundError:
            return []
        names = (path.rstrip("/").rpartition("/")[2] for path in paths)
        return sorted(name for name in names if not name.startswith(_PARTIAL))

    @_as_os_errors()
    def open(self, path: str) -> IO[bytes]:
        file: IO[bytes] = self._system.open(self._full(path), "rb")
        return file

    def write(self, path: str, data: bytes | IO[bytes]) -> None:
        self._put(path, data, exclusive=False)

    def create(self, path: str, data: bytes) -> bool:
        """Write unless the file exists, and tell whether it now holds `data`.

        Of several writers with different data, exactly one gets True. S3 and NFS can lose the answer to a write, and
        then refuse its retry, so a refusal alone does not show whose file it is.
        """
        try:
            self._put(path, data, exclusive=True)
        except OSError:  # s3fs reports a failed condition as an invalid argument
            stored = self.read(path)
            if stored is None:
                raise
            return stored == data
        return True

    @_as_os_errors()
    def remove(self, path: str) -> None:
        """Remove a file or a whole folder, if it is there."""
        for _ in range(_REMOVAL_TRIES):
            with suppress(FileNotFoundError):
                self._system.rm(self._full(path), recursive=True)
            # S3 reports the failures of a bulk delete inside a successful reply, which s3fs does not read.
            left = [] if self._local else self._system.find(self._full(path))
            if not left:
                return
        raise OSError(f"the store refused to delete {left[0]}: check its permissions and retention rules")

    @_as_os_errors()
    def idle_seconds(self, folder: str) -> float:
        """The seconds since any file in the folder was written."""
        written = [self._system.modified(file).timestamp() for file in self._system.find(self._full(folder))]
        return time.time() - max(written, default=time.time())

    def _full(self, path: str) -> str:
        return f"{self._root}/{path}"

    @_as_os_errors()
    def _put(self, path: str, data: bytes | IO[bytes], exclusive: bool) -> None:
        if not self._local and not isinstance(data, bytes):
            with self._system.open(self._full(path), "wb") as file:
                shutil.copyfileobj(data, file)
            return
        if not self._local:
            self._system.pipe_file(self._full(path), data, mode="create" if exclusive else "overwrite")
            return
        target = Path(self._full(path))
        if not target.parent.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(_PARTIAL + uuid.uuid4().hex)
        try:
            with partial.open("wb") as file:
                shutil.copyfileobj(io.BytesIO(data) if isinstance(data, bytes) else data, file)
                file.flush()
                os.fsync(file.fileno())
            (os.link if exclusive else os.replace)(partial, target)
        finally:
            partial.unlink(missing_ok=True)
