"""Named, versioned detectors in a folder or a bucket."""

import json
import os
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from safetensors import SafetensorError

from oodflow.errors import ConflictError, InputError, NotFoundError, UnavailableError
from oodflow.storage import names
from oodflow.storage.files import Files
from oodflow.storage.manifest import FORMAT_VERSION, Manifest
from oodflow.storage.record import Record

if TYPE_CHECKING:
    from oodflow.detector import Detector

DEFAULT_STORE = "~/.local/share/oodflow"
PACKAGED = Path(__file__).parent / "demo"
_MANIFEST, _REFERENCE, _WEIGHTS = "manifest.json", "reference.safetensors", "weights.safetensors"


class Opened(NamedTuple):
    name: str
    version: int
    record: Record


class Store:
    """`url` is a folder or `s3://bucket/prefix`. It defaults to `OODFLOW_STORE`, then to `~/.local/share/oodflow`.

    A detector is addressed as `name`, meaning its current version, or as `name@3`. A version never changes, and its
    number is never used again.
    """

    def __init__(self, url: str | os.PathLike[str] | None = None) -> None:
        self.url = os.fspath(url or os.environ.get("OODFLOW_STORE") or DEFAULT_STORE)
        self._files = Files(self.url)
        self._packaged = Files(str(PACKAGED))
        self._record = lru_cache(maxsize=32)(self._read_record)

    def save(self, detector: "Detector", name: str, *, promote: bool = True) -> int:
        """Store a new version and return its number. The first version of a name is current in any case."""
        names.check_new_name(name)
        version = 1 + max(_numbers(self._files.names(f"claims/{name}")), default=0)
        while not self._files.create(f"claims/{name}/{version}", b""):
            version += 1
        folder = _folder(name, version)
        try:
            self._files.write(f"{folder}/{_WEIGHTS}", detector._weights())
            self._files.write(f"{folder}/{_REFERENCE}", detector._record.arrays())
            self._files.write(f"{folder}/{_MANIFEST}", detector._record.manifest.model_dump_json().encode())
            (self._files.write if promote else self._files.create)(_pointer(name), str(version).encode())
        except BaseException:
            self._files.remove(folder)
            raise
        detector.name, detector.version = name, version
        return version

    def load(self, detector: str, *, device: str = "auto") -> "Detector":
        """Load a detector, and check that this machine reproduces its stored test scores."""
        from oodflow.detector import Detector  # torch loads here, and not in a process that only lists detectors

        name, version, record = self._open(detector)
        try:
            loaded = Detector._restore(record, self._read(name, version, _WEIGHTS), device)
        except SafetensorError as error:
            raise _damaged(name, version, error) from error
        loaded.name, loaded.version = name, version
        return loaded

    def names(self) -> list[str]:
        stored = (name for name in self._files.names("detectors") if names.is_name(name) and self.versions(name))
        return sorted({names.DEMO, *stored})

    def versions(self, name: str) -> list[int]:
        """The whole versions of a name, oldest first."""
        folders = self._home(name).names(f"detectors/{names.check_name(name)}")
        return [version for version in _numbers(folders) if self._is_whole(name, version)]

    def resolve(self, detector: str) -> tuple[str, int]:
        """The name and version that `name` or `name@3` stands for now."""
        name, asked = names.parse(detector)
        if names.is_name(name):
            version = int(self._home(name).read(_pointer(name)) or 0) if asked is None else asked
            if self._is_whole(name, version):
                return name, version
            if versions := self.versions(name):
                if asked is None:  # a save was killed between the manifest and the pointer
                    return name, versions[0]
                raise NotFoundError(f"{name} has no version {asked}; it has {', '.join(map(str, versions))}")
        raise NotFoundError(f"no detector is called {name!r}; the known ones are {', '.join(self.names())}")

    def promote(self, detector: str) -> None:
        """Make `name@3` the current version."""
        name, version = self._resolve_own(detector)
        if "@" not in detector:
            raise InputError(f"say which version to promote, such as {name}@{self.versions(name)[-1]}")
        self._files.write(_pointer(name), str(version).encode())

    def delete(self, detector: str) -> None:
        """Delete the version `name@3`, or every version of `name`."""
        name, version = self._resolve_own(detector)
        doomed = versions = self.versions(name)
        if "@" in detector and len(versions) > 1:
            if version == self.resolve(name)[1]:
                raise ConflictError(f"{name}@{version} is current: promote another version first, or delete {name}")
            doomed = [version]
        for version in doomed:
            self._files.remove(f"{_folder(name, version)}/{_MANIFEST}")  # first, so that no half of it is ever served
            self._files.remove(_folder(name, version))
        if doomed == versions:
            self._files.remove(_pointer(name))

    @property
    def _checkpoints(self) -> str:
        return f"{self.url.rstrip('/')}/checkpoints"

    def _check_writable(self) -> None:
        self._files.write("claims/.writable", b"")

    def _open(self, detector: str) -> Opened:
        """All but the weights, without loading torch."""
        name, version = self.resolve(detector)
        return Opened(name, version, self._record(name, version))

    def _resolve_own(self, detector: str) -> tuple[str, int]:
        name, version = self.resolve(detector)
        if name == names.DEMO:
            raise ConflictError(f"{names.DEMO} ships with oodflow, and cannot be changed")
        return name, version

    def _home(self, name: str) -> Files:
        return self._packaged if name == names.DEMO else self._files

    def _is_whole(self, name: str, version: int) -> bool:
        return self._home(name).exists(f"{_folder(name, version)}/{_MANIFEST}")

    def _read(self, name: str, version: int, file: str) -> bytes:
        if (data := self._home(name).read(f"{_folder(name, version)}/{file}")) is None:
            raise NotFoundError(f"{name}@{version} has no {file}: it has been deleted")
        return data

    def _read_record(self, name: str, version: int) -> Record:
        try:
            fields = json.loads(self._read(name, version, _MANIFEST))
            if fields["format_version"] > FORMAT_VERSION:
                raise UnavailableError(f"{name}@{version} was stored by a newer oodflow: upgrade to use it")
            return Record.from_arrays(Manifest.model_validate(fields), self._read(name, version, _REFERENCE))
        except (ValueError, KeyError, SafetensorError) as error:
            raise _damaged(name, version, error) from error


def _damaged(name: str, version: int, error: Exception) -> UnavailableError:
    cause = str(error).partition("\n")[0]
    return UnavailableError(f"the files of {name}@{version} are damaged ({cause}): restore them, or fit again")


def _folder(name: str, version: int) -> str:
    return f"detectors/{name}/{version}"


def _pointer(name: str) -> str:
    return f"detectors/{name}/current"


def _numbers(entries: list[str]) -> list[int]:
    return sorted(int(entry) for entry in entries if entry.isdecimal())
