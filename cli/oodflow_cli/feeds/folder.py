"""A folder that fills with files, each of which is taken once when it is complete."""

import os
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import watchfiles

from oodflow.errors import InputError
from oodflow.inputs.decode import decode
from oodflow.inputs.formats import filetypes
from oodflow.inputs.limits import ImageLimits
from oodflow.inputs.sources import folders
from oodflow.inputs.sources.reader import Reader
from oodflow.inputs.view import View
from oodflow_cli.feeds.arrival import Arrival
from oodflow_cli.terminal import note

_TICK_MILLISECONDS = 200
_TICKS_TO_A_RETRY = 300
_SETTLED_SECONDS = 1
"""How long an image that can be read must stay unchanged."""
_DAMAGED_SECONDS = 10
"""The same for any other file, since a recorder may pause."""
_UNFINISHED = (".part", ".partial", ".tmp", ".crdownload", ".filepart", "~")
_LISTING_SHARE = 0.005
"""Network shares send no events, so the folder is listed as well, for at most this share of a core."""
_LEAST_LISTING_SECONDS = 1


class _Version(NamedTuple):
    """Of a file. One that is written again is a new one."""

    modified: int
    size: int


class Folder:
    """Learns of new files from the system's file events, and from an occasional listing."""

    def __init__(self, path: str, limits: ImageLimits, view: View, stopping: threading.Event) -> None:
        self._path = path
        self._reader = Reader(limits)
        self._view = view
        self._stopping = stopping
        self._done: dict[str, _Version] = {}
        self._waiting: dict[str, tuple[_Version, float]] = {}
        """Each file that is yet to be taken, and since when it has been as it is."""

    def __iter__(self) -> Iterator[Arrival]:
        started = time.monotonic()
        next_listing = started
        for changed in self._changes():
            if changed is None or time.monotonic() >= next_listing:
                cpu_before = time.thread_time()
                self._list()
                cpu_seconds = time.thread_time() - cpu_before
                next_listing = time.monotonic() + max(_LEAST_LISTING_SECONDS, cpu_seconds / _LISTING_SHARE)
            for path in {*(changed or ()), *self._waiting}:
                self._look_at(path)
            for path in self._complete():
                for item in self._reader.from_member(path):
                    if self._stopping.is_set():
                        return
                    yield Arrival(replace(item, time=round(time.monotonic() - started, 3)))

    def _changes(self) -> Iterator[set[str] | None]:
        """Five times a second, the files that have changed. None when some may have been missed."""
        warned = False
        while not self._stopping.is_set():
            try:
                yield from self._events()
            except (OSError, RuntimeError) as error:  # too few inotify watches, or a share that has dropped
                if not warned:
                    note(f"No file events from {self._path} ({error}), so it is listed instead until there are.")
                warned = True
                for _ in range(_TICKS_TO_A_RETRY):
                    yield set()
                    if self._stopping.wait(_TICK_MILLISECONDS / 1000):
                        return

    def _events(self) -> Iterator[set[str] | None]:
        """Ends when a link to a folder appears, since only a new watcher follows it."""
        root = os.path.abspath(self._path)
        batches = watchfiles.watch(
            root,
            watch_filter=None,
            debounce=_TICK_MILLISECONDS,
            rust_timeout=_TICK_MILLISECONDS,
            yield_on_timeout=True,
            stop_event=self._stopping,
            ignore_permission_denied=True,
        )
        for count, batch in enumerate(batches):
            files = set()
            for change, absolute in batch:
                relative = os.path.relpath(absolute, root)
                path = os.path.join(self._path, relative)
                if filetypes.is_hidden(relative):
                    continue
                if not os.path.isdir(path):
                    files.add(path)
                elif change == watchfiles.Change.added:
                    if os.path.islink(path):
                        return
                    files.update(_files_in(path))  # those that came with it send no events of their own
            yield files if count else None

    def _list(self) -> None:
        present = set(_files_in(self._path))
        if present:  # an empty listing may be a share that has dropped for a moment
            self._done = {path: version for path, version in self._done.items() if path in present}
        for path in present:
            self._look_at(path)

    def _look_at(self, path: str) -> None:
        version = _version_of(path)
        if version is None:
            self._done.pop(path, None)
        if version is None or version == self._done.get(path):
            self._waiting.pop(path, None)
        elif path not in self._waiting or self._waiting[path][0] != version:
            self._waiting[path] = version, time.monotonic()

    def _complete(self) -> Iterator[str]:
        """The waiting files that are ready, the oldest first. Each is marked as done when it is given."""
        now = time.monotonic()
        for path, (version, since) in sorted(self._waiting.items(), key=lambda each: (each[1][0].modified, each[0])):
            if now - since < _SETTLED_SECONDS or _version_of(path) != version:
                continue
            if now - since >= _DAMAGED_SECONDS or (version.size and self._is_whole_image(path)):
                self._done[path] = version
                del self._waiting[path]
                yield path

    def _is_whole_image(self, path: str) -> bool:
        try:
            for item in self._reader.from_member(path):
                if item.time is not None:
                    return False
                if item.place is None:
                    decode(item.read(), self._reader.limits, self._view)
        except InputError:
            return False
        return True


def _files_in(folder: str) -> Iterator[str]:
    return (path for path, error in folders.walk(folder, skip=lambda _: None) if not error)


def _version_of(path: str) -> _Version | None:
    """None for a file that has gone, or that its writer will rename when it is complete."""
    if path.lower().endswith(_UNFINISHED):
        return None
    with suppress(OSError):
        found = os.stat(path)
        if not stat.S_ISDIR(found.st_mode):
            return _Version(found.st_mtime_ns, found.st_size)
    return None
