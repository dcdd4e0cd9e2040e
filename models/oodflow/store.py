"""Named, versioned detectors as files in a folder or a bucket. Needs no torch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import safetensors.numpy
from safetensors import SafetensorError

from oodflow.errors import ConflictError, DamagedError, InputError, NotFoundError
from oodflow.storage import format_1, names
from oodflow.storage.files import Files
from oodflow.storage.locks import locked
from oodflow.storage.record import ALBUM, Record, Weights, damaged, read_record

if TYPE_CHECKING:
    from oodflow.detector import Detector

DEFAULT_STORE = "~/.local/share/oodflow"
PACKAGED = Path(__file__).parent / "demo"
_MANIFEST, _REFERENCE, _WEIGHTS = "manifest.json", "reference.safetensors", "weights.safetensors"
_STAGED, _ALBUM_FILE = "manifest.staged", "album.safetensors"
_ABANDONED_SECONDS = 7 * 24 * 3600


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
        detector.version = self.add(name, detector.record, detector.weights(), promote)
        detector.name = name
        detector.forget_checkpoints()
        return detector.version

    def load(self, detector: str, *, device: str = "auto") -> "Detector":
        """Load a detector, and check that this machine reproduces its stored test scores."""
        return self.restore(self.open(detector), device)

    def restore(self, opened: Opened, device: str) -> "Detector":
        from oodflow.detector import Detector  # torch loads here, and not in a process that only lists detectors

        return Detector.restore(opened.record, self.weights(opened), device, opened.name, opened.version)

    def add(self, name: str, record: Record, weights: Weights, promote: bool) -> int:
        version = self.stage(name, record, weights)
        try:
            self.publish(name, version, promote)
        except BaseException:
            self.discard(name, version)
            raise
        return version

    def stage(self, name: str, record: Record, weights: Weights) -> int:
        """Write all of a new version, which nobody sees until it is published."""
        names.check_new_name(name)
        version = 1 + max(_numbers(self._files.names(f"claims/{name}")), default=0)
        while not self._files.create(f"claims/{name}/{version}", b""):
            version += 1
        folder = _folder(name, version)
        try:
            if album := {key.removeprefix(ALBUM): each for key, each in weights.items() if key.startswith(ALBUM)}:
                self._files.write(f"{folder}/{_ALBUM_FILE}", safetensors.numpy.save(album))
            others = {key: each for key, each in weights.items() if not key.startswith(ALBUM)}
            self._files.write(f"{folder}/{_WEIGHTS}", safetensors.numpy.save(others))
            self._files.write(f"{folder}/{_REFERENCE}", record.arrays())
            self._files.write(f"{folder}/{_STAGED}", record.manifest_file())
        except BaseException:
            self.discard(name, version)
            raise
        return version

    def publish(self, name: str, version: int, promote: bool) -> None:
        """May be repeated, after a kill at any point."""
        folder = _folder(name, version)
        with locked(self._files, name):
            if (manifest := self._files.read(f"{folder}/{_STAGED}")) is not None:
                self._files.write(f"{folder}/{_MANIFEST}", manifest)
                if promote or self.versions(name) == [version]:
                    self._files.write(_pointer(name), str(version).encode())
                self._files.remove(f"{folder}/{_STAGED}")

    def discard(self, name: str, version: int) -> None:
        self._files.remove(f"{_folder(name, version)}/{_MANIFEST}")  # first, so that no half of it is ever served
        self._files.remove(_folder(name, version))

    def weights(self, opened: Opened) -> Weights:
        name, version, record = opened
        try:
            own = format_1.weights(record.manifest, safetensors.numpy.load(self._read(name, version, _WEIGHTS)))
        except SafetensorError as error:
            raise damaged(f"{name}@{version}", error) from error
        return own | {ALBUM + key: each for key, each in self.album(opened).items()}

    def album(self, opened: Opened) -> Weights:
        """Empty if it is missing or damaged, since scoring does without it."""
        data = self._home(opened.name).read(f"{_folder(opened.name, opened.version)}/{_ALBUM_FILE}")
        with suppress(SafetensorError):
            return safetensors.numpy.load(data or b"")
        return {}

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
            # The current version can be replaced and deleted between the two looks.
            for _ in range(2):
                if (version := self.current(name) if asked is None else asked) and self._is_whole(name, version):
                    return name, version
            if versions := self.versions(name):
                if asked is not None:
                    raise NotFoundError(f"{name} has no version {asked}; it has {', '.join(map(str, versions))}")
                if len(versions) == 1 and not self._files.exists(_pointer(name)):  # its first save was cut short
                    return name, versions[0]
                raise DamagedError(
                    f"the file that names the current version of {name} is damaged: "
                    f"promote one, such as {name}@{versions[-1]}"
                )
        raise NotFoundError(f"no detector is called {name!r}; the known ones are {', '.join(self.names())}")

    def current(self, name: str) -> int | None:
        """What the pointer says, if it can be read."""
        pointer = (self._home(name).read(_pointer(name)) or b"").strip()
        return int(pointer) if pointer.isdigit() and len(pointer) < 10 else None

    def current_versions(self) -> dict[str, int]:
        """Of the detectors whose pointers can be read."""
        known = filter(names.is_name, {names.DEMO, *self._files.names("detectors")})
        return {name: version for name in known if (version := self.current(name))}

    def promote(self, detector: str) -> None:
        """Make `name@3` the current version."""
        with self._changing(detector) as (name, version):
            if version is None:
                raise InputError(f"say which version to promote, such as {name}@{self.versions(name)[-1]}")
            self._files.write(_pointer(name), str(version).encode())

    def delete(self, detector: str) -> None:
        """Delete the version `name@3`, or every version of `name`."""
        with self._changing(detector) as (name, version):
            versions, current = self.versions(name), self.current(name)
            if version is None or versions == [version]:
                for each in sorted(versions, key=lambda each: each == current):  # the current one serves to the end
                    self.discard(name, each)
                self._files.remove(_pointer(name))
            elif version == current:
                raise ConflictError(f"{name}@{version} is current: promote another version first, or delete {name}")
            else:
                self.discard(name, version)

    def sweep(self) -> None:
        """Remove what interrupted fits and saves have left, once nobody can be about to go on with it."""
        leftovers = [f"checkpoints/{work}" for work in self._files.names("checkpoints")]
        for name in filter(names.is_name, self._files.names("detectors")):
            numbers = _numbers(self._files.names(f"detectors/{name}"))
            staged = (f"{_folder(name, version)}/{_STAGED}" for version in numbers if not self._is_whole(name, version))
            leftovers += [path.rpartition("/")[0] for path in staged if self._files.exists(path)]
        for folder in leftovers:
            if self._files.idle_seconds(folder) > _ABANDONED_SECONDS:
                self._files.remove(folder)

    @property
    def checkpoints(self) -> str:
        return f"{self.url.rstrip('/')}/checkpoints"

    def check_writable(self) -> None:
        self._files.write("claims/.writable", b"")

    def open(self, detector: str) -> Opened:
        """All but the weights."""
        name, version = self.resolve(detector)
        return Opened(name, version, self._record(name, version))

    def open_staged(self, detector: str) -> Opened:
        """`name@version`, which may have been published meanwhile."""
        name, version = names.parse(detector)
        assert version
        try:
            return Opened(name, version, self._read_record(name, version, _STAGED))
        except NotFoundError:
            return self.open(detector)

    @contextmanager
    def _changing(self, detector: str) -> Iterator[tuple[str, int | None]]:
        """The name, and the version if one is given. Both exist, and nobody else changes them meanwhile."""
        name, version = names.parse(detector)

        def require_stored() -> None:
            with suppress(DamagedError):  # promoting or deleting is the remedy
                self.resolve(detector)

        require_stored()
        if name == names.DEMO:
            raise ConflictError(f"{names.DEMO} ships with oodflow, and cannot be changed")
        with locked(self._files, name):
            require_stored()
            yield name, version

    def _home(self, name: str) -> Files:
        return self._packaged if name == names.DEMO else self._files

    def _is_whole(self, name: str, version: int) -> bool:
        return self._home(name).exists(f"{_folder(name, version)}/{_MANIFEST}")

    def _read(self, name: str, version: int, file: str) -> bytes:
        if (data := self._home(name).read(f"{_folder(name, version)}/{file}")) is None:
            raise NotFoundError(f"{name}@{version} has no {file}: it has been deleted")
        return data

    def _read_record(self, name: str, version: int, manifest: str = _MANIFEST) -> Record:
        reference = partial(self._read, name, version, _REFERENCE)
        return read_record(f"{name}@{version}", self._read(name, version, manifest), reference)


def _folder(name: str, version: int) -> str:
    return f"detectors/{name}/{version}"


def _pointer(name: str) -> str:
    return f"detectors/{name}/current"


def _numbers(entries: list[str]) -> list[int]:
    return sorted(int(entry) for entry in entries if entry.isdecimal())
