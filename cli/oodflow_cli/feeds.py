"""Live sources: a stream or a camera, of which only the newest frame counts, and a folder that fills."""

import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import av

from oodflow.errors import InputError
from oodflow.inputs.decode import decode
from oodflow.inputs.formats import filetypes
from oodflow.inputs.formats.video_frames import picture_stream, raster_of
from oodflow.inputs.items import Item
from oodflow.inputs.limits import ImageLimits
from oodflow.inputs.sources.reader import Reader
from oodflow.inputs.view import View
from oodflow_cli.terminal import note

_SCHEMES = ("rtsp", "rtsps", "http", "https")
_NETWORK = {"rtsp_transport": "tcp", "protocol_whitelist": "rtsp,rtsps,rtp,http,https,tcp,tls,udp,crypto"}
_LOOK_SECONDS = 0.2
_SILENT_SECONDS, _LONGEST_PAUSE_SECONDS = 5, 5
_SETTLED_SECONDS, _DAMAGED_SECONDS = 1, 10
"""How long a file must stay unchanged: an image that can be read, and anything else, since a recorder may pause."""
_UNFINISHED = (".part", ".partial", ".tmp", ".crdownload", ".filepart", "~")


class Arrival(NamedTuple):
    item: Item
    """Its time is in seconds since the watch began."""
    skipped: int = 0


class Stream:
    """A thread decodes every frame, so that none is stale. A video file is played at its own speed, once."""

    def __init__(self, source: str, limits: ImageLimits, stopping: threading.Event) -> None:
        self._source, self._limits, self._stopping = (
            f"/dev/video{source}" if source.isdecimal() else source,
            limits,
            stopping,
        )
        self._is_file, self._is_url = os.path.isfile(self._source), "://" in source
        if self._is_url and source.partition("://")[0].lower() not in _SCHEMES:
            raise InputError(f"a stream's address must start with {', '.join(f'{each}://' for each in _SCHEMES)}")
        if not (self._is_url or os.path.exists(self._source)):
            raise InputError(f"{self._source}: no such folder, camera or file")
        self.name = _without_secrets(source) if self._is_url else source
        self._newest: tuple[int, float, Any] = (-1, 0, None)
        self._changed = threading.Condition()
        self._started = time.monotonic()
        self._fault: str | None = None

    def __iter__(self) -> Iterator[Arrival]:
        self._started, last = time.monotonic(), -1
        (reader := threading.Thread(target=self._keep_reading, daemon=True)).start()
        while not self._stopping.is_set() and (reader.is_alive() or self._newest[0] > last):
            with self._changed:
                if self._newest[0] == last:
                    self._changed.wait(_LOOK_SECONDS)
                number, seconds, frame = self._newest
            if number > last:
                read = partial(raster_of, frame, None, self._limits)
                yield Arrival(Item(f"{self.name}#{number}", read, time=round(seconds, 3)), number - last - 1)
                last = number
        if self._is_file and self._fault and last < 0:
            raise InputError(f"{self.name}: {self._fault}")

    def _keep_reading(self) -> None:
        pause = _LOOK_SECONDS
        while not self._stopping.is_set():
            before = self._newest[0]
            try:
                self._read()
                fault = "it ended"
            except (av.FFmpegError, InputError) as error:
                fault = getattr(error, "strerror", None) or str(error)  # FFmpeg's own text has the whole address
            if self._is_file:
                self._fault = fault
                return
            if self._fault is None:
                note(f"No frames from {self.name} ({fault}). Trying again until there are.")
            self._fault, pause = (
                fault,
                _LOOK_SECONDS if self._newest[0] > before else min(2 * pause, _LONGEST_PAUSE_SECONDS),
            )
            self._stopping.wait(pause)

    def _read(self) -> None:
        kind = None if self._is_url or self._is_file else "v4l2"
        options = _NETWORK if self._is_url else {}
        with av.open(self._source, "r", kind, options, timeout=_SILENT_SECONDS, metadata_errors="ignore") as container:
            first = None
            for packet in container.demux(picture_stream(container)):
                with suppress(av.InvalidDataError):  # a lost packet spoils a frame, not the stream
                    for frame in packet.decode():
                        if self._is_file:
                            first = frame.time or 0 if first is None else first
                            self._stopping.wait(max(0, self._started + (frame.time or 0) - first - time.monotonic()))
                        self._offer(frame)
                if self._stopping.is_set():
                    return

    def _offer(self, frame: Any) -> None:
        if self._fault:
            self._fault = None
            note(f"Frames are coming from {self.name}.")
        with self._changed:
            self._newest = self._newest[0] + 1, time.monotonic() - self._started, frame
            self._changed.notify()


def _without_secrets(url: str) -> str:
    """Cameras take a password before the host, in the query, or as settings in the path."""
    return re.sub(r"/[^/]*[=;&].*", "", re.sub(r"(?<=://)[^=]*@|(?<=://)[^/]*@", "", url.partition("?")[0]))


class Folder:
    """It is polled, since network shares send no notice of a change."""

    def __init__(self, path: str, limits: ImageLimits, view: View, stopping: threading.Event) -> None:
        self._path, self._reader, self._view, self._stopping = path, Reader(limits), view, stopping

    def __iter__(self) -> Iterator[Arrival]:
        started, first_seen, done = time.monotonic(), dict[tuple[int, str, int], float](), set[tuple[int, str, int]]()
        while not self._stopping.wait(_LOOK_SECONDS):
            now, present = time.monotonic(), sorted(self._files())
            if present:  # an empty listing may be a share that has dropped for a moment
                first_seen, done = {file: first_seen.get(file, now) for file in present}, done & set(present)
            for file in (each for each in present if each not in done and now - first_seen[each] >= _SETTLED_SECONDS):
                if self._stopping.is_set():
                    return
                if now - first_seen[file] >= _DAMAGED_SECONDS or self._is_whole(file[1], file[2]):
                    done.add(file)
                    for item in self._reader.from_member(file[1]):
                        yield Arrival(replace(item, time=round(time.monotonic() - started, 3)))

    def _files(self) -> Iterator[tuple[int, str, int]]:
        """Each as its time, path and size. So a file that is written again is a new one."""
        for folder, folders, names in os.walk(self._path):
            folders[:] = [name for name in folders if not filetypes.is_hidden(name)]
            for name in names:
                if not (filetypes.is_hidden(name) or name.lower().endswith(_UNFINISHED)):
                    with suppress(OSError):
                        found = os.stat(path := os.path.join(folder, name))
                        yield found.st_mtime_ns, path, found.st_size

    def _is_whole(self, path: str, size: int) -> bool:
        try:
            for item in self._reader.from_member(path):
                if item.time is not None:
                    return False
                if item.place is None:
                    decode(item.read(), self._reader.limits, self._view)
        except InputError:
            return False
        return size > 0
