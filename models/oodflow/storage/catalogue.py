"""Named, versioned detectors as files in a folder or a bucket. Needs no torch."""

import json
import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from oodflow.errors import ConflictError, InputError, NotFoundError, UnavailableError
from oodflow.storage import format_1, names
from oodflow.storage.files import Files
from oodflow.storage.manifest import FORMAT_VERSION, Manifest
from oodflow.storage.record import Record

DEFAULT_STORE = "~/.local/share/oodflow"
PACKAGED = Path(__file__).parents[1] / "demo"
_MANIFEST, _REFERENCE, _WEIGHTS = "manifest.json", "reference.safetensors", "weights.safetensors"


Weights = dict[str, np.ndarray]


class Opened(NamedTuple):
    name: str
    version: int
    record: Record


class Catalogue:
    """What `oodflow.Store` is made of, and what the service and the worker use."""

    def __init__(self, url: str | os.PathLike[str] | None = None) -> None:
        self.url = os.fspath(url or os.environ.get("OODFLOW_STORE") or DEFAULT_STORE)
        self._files = Files(self.url)
        self._packaged = Files(str(PACKAGED))
        self._record = lru_cache(maxsize=32)(self._read_record)

    def add(self, name: str, record: Record, weights: Weights, promote: bool) -> int:
        names.check_new_name(name)
        version = 1 + max(_numbers(self._files.names(f"claims/{name}")), default=0)
        while not self._files.create(f"claims/{name}/{version}", b""):
            version += 1
        folder, manifest = _folder(name, version), record.manifest.model_copy(update={"format_version": FORMAT_VERSION})
        try:
            self._files.write(f"{folder}/{_WEIGHTS}", safetensors.numpy.save(weights))
            self._files.write(f"{folder}/{_REFERENCE}", record.arrays())
            self._files.write(f"{folder}/{_MANIFEST}", manifest.model_dump_json().encode())
            (self._files.write if promote else self._files.create)(_pointer(name), str(version).encode())
        except BaseException:
            self._files.remove(folder)
            raise
        return version

    def weights(self, opened: Opened) -> Weights:
        name, version, record = opened
        try:
            return format_1.weights(record.manifest, safetensors.numpy.load(self._read(name, version, _WEIGHTS)))
        except SafetensorError as error:
            raise _damaged(name, version, error) from error

    def names(self) -> list[str]:
        stored = (name for name in self._files.names("detectors") if names.is_name(name) and self.versions(name))
        return sorted({names.DEMO, *stored})

    def versions(self, name: str) -> list[int]:
        folders = self._home(name).names(f"detectors/{names.check_name(name)}")
        return [version for version in _numbers(folders) if self._is_whole(name, version)]

    def resolve(self, detector: str) -> tuple[str, int]:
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
        name, version = self._resolve_own(detector)
        if "@" not in detector:
            raise InputError(f"say which version to promote, such as {name}@{self.versions(name)[-1]}")
        self._files.write(_pointer(name), str(version).encode())

    def delete(self, detector: str) -> None:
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
    def checkpoints(self) -> str:
        return f"{self.url.rstrip('/')}/checkpoints"

    def check_writable(self) -> None:
        self._files.write("claims/.writable", b"")

    def open(self, detector: str) -> Opened:
        """All but the weights."""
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
            return Record.from_arrays(
                Manifest.model_validate(format_1.manifest(fields)), self._read(name, version, _REFERENCE)
            )
        except (ValueError, KeyError, TypeError, SafetensorError) as error:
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
