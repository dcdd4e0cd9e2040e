"""Named, versioned detectors as files in a folder or a bucket. Needs no torch."""

import logging
import os
import uuid
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import safetensors.numpy
from safetensors import SafetensorError

from oodflow.errors import ConflictError, DamagedError, InputError, NotFoundError
from oodflow.storage import job_index, names
from oodflow.storage.damage import reporting_damage
from oodflow.storage.files import Files
from oodflow.storage.locks import locked, wait_until_free
from oodflow.storage.record import ALBUM, Record, Weights, damaged, read_record

if TYPE_CHECKING:
    from oodflow.detector import Detector

DEFAULT_STORE = "~/.local/share/oodflow"
PACKAGED = Path(__file__).parent / "demo"
_MANIFEST = "manifest.json"
_STAGED = "manifest.staged"
_REFERENCE = "reference.safetensors"
_WEIGHTS = "weights.safetensors"
_ALBUM_FILE = "album.safetensors"
_ABANDONED_SECONDS = 7 * 24 * 3600
_CACHED_RECORDS = 256

log = logging.getLogger(__name__)


class Opened(NamedTuple):
    """A stored version, without its weights."""

    name: str
    version: int
    record: Record

    @property
    def key(self) -> str:
        """What a cache knows it by. The number is not enough, since a restored store can give it to another version."""
        return f"{self.name}@{self.version}:{self.record.fingerprint}"


class Store:
    """`url` is a folder or `s3://bucket/prefix`. It defaults to `OODFLOW_STORE`, then to `~/.local/share/oodflow`.

    A detector is addressed as `name`, meaning its current version, or as `name@3`. A version never changes, and its
    number is never used again.
    """

    def __init__(self, url: str | os.PathLike[str] | None = None) -> None:
        self.url = os.fspath(url or os.environ.get("OODFLOW_STORE") or DEFAULT_STORE)
        self._files = Files(self.url)
        self._packaged = Files(str(PACKAGED))
        self._cached_record = lru_cache(maxsize=_CACHED_RECORDS)(self._read_stamped_record)

    def save(self, detector: "Detector", name: str, *, promote: bool = True) -> int:
        """Store a new version and return its number. The first version of a name is current in any case.

        One that was taught or calibrated from a version of this name becomes current only if that version still is.
        One whose lesson has an objection is saved, but does not become current.
        """
        promote = promote and not detector.objection
        version = self.add(name, detector.record, detector.weights(), promote, detector.base)
        if promote and self.current(name) != version and detector.base:
            log.warning("%s", self.base_replaced(detector.base, version))
        detector.name = name
        detector.version = version
        detector.base = None
        detector.objection = None
        detector.forget_checkpoints()
        return version

    def load(self, detector: str, *, device: str = "auto") -> "Detector":
        """Load a detector, and check that this machine reproduces its stored test scores."""
        return self.restore(self.open(detector), device)

    def restore(self, opened: Opened, device: str) -> "Detector":
        from oodflow.detector import Detector  # torch loads here, and not in a process that only lists detectors

        with reporting_damage(f"{opened.name}@{opened.version}"):
            return Detector.restore(opened.record, self.weights(opened), device, opened.name, opened.version)

    def add(self, name: str, record: Record, weights: Weights, promote: bool, base: str | None = None) -> int:
        version = self.stage(name, record, weights)
        try:
            self.publish(name, version, promote, base)
        except BaseException:
            with suppress(OSError):
                self.unstage(name, version)
            raise
        return version

    def stage(self, name: str, record: Record, weights: Weights) -> int:
        """Write all of a new version, which nobody sees until it is published."""
        version = self._claim(names.check_new_name(name))
        folder = _folder(name, version)
        try:
            album = {key.removeprefix(ALBUM): each for key, each in weights.items() if key.startswith(ALBUM)}
            if album:
                self._files.write(f"{folder}/{_ALBUM_FILE}", safetensors.numpy.save(album))
            others = {key: each for key, each in weights.items() if not key.startswith(ALBUM)}
            self._files.write(f"{folder}/{_WEIGHTS}", safetensors.numpy.save(others))
            self._files.write(f"{folder}/{_REFERENCE}", record.arrays())
            self._files.write(f"{folder}/{_STAGED}", record.manifest_file())
        except BaseException:
            self._discard(name, version)
            raise
        return version

    def publish(self, name: str, version: int, promote: bool, base: str | None = None) -> None:
        """Make a staged version visible, and with `promote` current, unless another version has replaced its `base`.

        It may be repeated, after a kill at any point.
        """
        with locked(self._files, name):
            self._publish(name, version, promote and not self.replacement(name, base))

    def publish_on_base(self, name: str, version: int, base: str) -> bool:
        """Make a staged version current if `base` still is. Otherwise leave it staged, and return False."""
        with locked(self._files, name):
            if self.replacement(name, base) and not self._is_whole(name, version):
                return False
            self._publish(name, version, not self.replacement(name, base))
            return True

    def replacement(self, name: str, base: str | None) -> int | None:
        """The current version of `name`, if `base` is another of its versions."""
        base_name, base_version = names.parse(base or "")
        current = self.current(name)
        return current if base_name == name and current != base_version else None

    def base_replaced(self, base: str, version: int) -> str:
        """The words for why a version that was made from `base` has not become current."""
        name, _ = names.parse(base)
        return (
            f"{name}@{version} is saved but is not current, since it was made from {base} "
            f"and the current version is {name}@{self.current(name)}."
        )

    def unstage(self, name: str, version: int) -> None:
        """Remove a version unless it has been published. A published one may be current, whatever failed after that."""
        if not self._is_whole(name, version):
            self._discard(name, version)

    def weights(self, opened: Opened) -> Weights:
        name, version, _ = opened
        try:
            own = safetensors.numpy.load(self._read(name, version, _WEIGHTS))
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
                version = self.current(name) if asked is None else asked
                if version and self._is_whole(name, version):
                    return name, version
            versions = self.versions(name)
            if versions:
                if asked is not None:
                    raise NotFoundError(f"{name} has no version {asked}; it has {', '.join(map(str, versions))}")
                if len(versions) == 1 and not self._files.exists(_pointer(name)):  # its first save was cut short
                    return name, versions[0]
                raise DamagedError(
                    f"the file that names the current version of {name} is damaged: "
                    f"promote one, such as {name}@{versions[-1]}"
                )
        raise NotFoundError(f"no detector is called {name!r}; the known ones are {', '.join(self.names())}")

    def require_kept(self, detector: str) -> None:
        """For a job that has just been stored: raise if a deletion that had not seen it has taken its version."""
        wait_until_free(self._files, names.parse(detector)[0])
        self.resolve(detector)

    def current(self, name: str) -> int | None:
        """The number of the current version, or None if the file that names it is missing or damaged."""
        pointer = (self._home(name).read(_pointer(name)) or b"").strip()
        return int(pointer) if pointer.isdigit() and len(pointer) < 10 else None

    def current_versions(self) -> dict[str, int]:
        """The current version of each detector that has one."""
        known = filter(names.is_name, {names.DEMO, *self._files.names("detectors")})
        found = {name: self.current(name) for name in known}
        return {name: version for name, version in found.items() if version}

    def promote(self, detector: str) -> None:
        """Make `name@3` the current version."""
        with self._changing(detector) as (name, version):
            if version is None:
                raise InputError(f"say which version to promote, such as {name}@{self.versions(name)[-1]}")
            self._files.write(_pointer(name), str(version).encode())

    def delete(self, detector: str) -> None:
        """Delete the version `name@3`, or every version of `name`, unless an unfinished job needs it."""
        with self._changing(detector) as (name, version):
            job_index.require_unused(self._files, name, version)
            versions = self.versions(name)
            current = self.current(name)
            if version is None or versions == [version]:
                for each in versions:
                    if each != current:
                        self._discard(name, each)
                self._files.remove(_pointer(name))  # before its version, so that it never names a missing one
                if current in versions:
                    self._discard(name, current)
            elif version == current:
                raise ConflictError(f"{name}@{version} is current: promote another version first, or delete {name}")
            else:
                self._discard(name, version)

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
        """Read all of a version but its weights. Asking again costs one look at its manifest."""
        name, version = self.resolve(detector)
        stamp = self._home(name).stamp(f"{_folder(name, version)}/{_MANIFEST}")
        return Opened(name, version, self._cached_record(name, version, stamp))

    def open_staged(self, detector: str) -> Opened:
        """Open the staged `name@version`, which may have been published meanwhile."""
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

    def _claim(self, name: str) -> int:
        """Take the next number. The folders count too, since a copy of a store may lack the claims."""
        taken = _numbers(self._files.names(f"claims/{name}") + self._files.names(f"detectors/{name}"))
        version = 1 + max(taken, default=0)
        while not self._files.create(f"claims/{name}/{version}", uuid.uuid4().hex.encode()):
            version += 1
        return version

    def _publish(self, name: str, version: int, promote: bool) -> None:
        folder = _folder(name, version)
        manifest = self._files.read(f"{folder}/{_STAGED}")
        if manifest is None:
            return
        self._files.write(f"{folder}/{_MANIFEST}", manifest)
        if promote or self.versions(name) == [version]:
            self._files.write(_pointer(name), str(version).encode())
        self._files.remove(f"{folder}/{_STAGED}")

    def _discard(self, name: str, version: int) -> None:
        self._files.remove(f"{_folder(name, version)}/{_MANIFEST}")  # first, so that no half of it is ever served
        self._files.remove(_folder(name, version))

    def _home(self, name: str) -> Files:
        return self._packaged if name == names.DEMO else self._files

    def _is_whole(self, name: str, version: int) -> bool:
        return self._home(name).exists(f"{_folder(name, version)}/{_MANIFEST}")

    def _read(self, name: str, version: int, file: str) -> bytes:
        data = self._home(name).read(f"{_folder(name, version)}/{file}")
        if data is None:
            raise NotFoundError(f"{name}@{version} has no {file}: it has been deleted")
        return data

    def _read_stamped_record(self, name: str, version: int, _stamp: Hashable) -> Record:
        """The stamp is only part of the cache's key."""
        return self._read_record(name, version)

    def _read_record(self, name: str, version: int, manifest: str = _MANIFEST) -> Record:
        reference = partial(self._read, name, version, _REFERENCE)
        return read_record(f"{name}@{version}", self._read(name, version, manifest), reference)


def _folder(name: str, version: int) -> str:
    return f"detectors/{name}/{version}"


def _pointer(name: str) -> str:
    return f"detectors/{name}/current"


def _numbers(entries: list[str]) -> list[int]:
    return sorted(int(entry) for entry in entries if entry.isdecimal())
