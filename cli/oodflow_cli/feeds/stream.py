"""A stream, a camera or a video file, of which only the newest frame counts."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import av

from oodflow.errors import InputError
from oodflow.inputs.formats.multiframe import EVERY_FRAME, FrameSampling
from oodflow.inputs.formats.rasters import Raster
from oodflow.inputs.formats.video_frames import picture_stream, raster_of
from oodflow.inputs.items import Item
from oodflow.inputs.limits import ImageLimits
from oodflow.inputs.sources import urls
from oodflow_cli.feeds.arrival import Arrival
from oodflow_cli.feeds.network import SILENT_SECONDS, Address
from oodflow_cli.terminal import note

_POLL_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 5
_MOST_LATE_SECONDS = 1
_CLOCK_JUMP_SECONDS = 30


class _Decoded(NamedTuple):
    number: int
    seconds: float
    read: Callable[[], Raster]


class Pacer:
    """Tells how long to hold each frame of a recording, so that they come as they came from the camera."""

    def __init__(self) -> None:
        self._offset = math.inf
        """The clock's time minus the recording's."""

    def delay(self, frame_time: float, now: float) -> float:
        delay = frame_time + self._offset - now
        if not -_MOST_LATE_SECONDS <= delay <= _CLOCK_JUMP_SECONDS:  # the first frame, a stall, or a clock that jumps
            self._offset = now - frame_time
            return 0
        return max(0, delay)


class Stream:
    """A thread decodes every frame, so that none is stale. A video file is played at its own speed, once."""

    def __init__(
        self,
        source: str,
        limits: ImageLimits,
        stopping: threading.Event,
        span: FrameSampling = EVERY_FRAME,
        ca_file: Path | None = None,
        verify_tls: bool = True,
    ) -> None:
        self._path = f"/dev/video{source}" if source.isdecimal() else source
        is_url = not os.path.exists(source) and ("://" in source or urls.is_url(source))
        if not (is_url or os.path.exists(self._path)):
            # Without its scheme, an address looks like a path, and its query may still hold a secret.
            raise InputError(f"{self._path.partition('?')[0]}: no such folder, camera or file")
        self._address = Address(source, ca_file, verify_tls) if is_url else None
        self.name = self._address.name if self._address else source
        self._is_file = os.path.isfile(self._path)
        self._limits = limits
        self._stopping = stopping
        self._span = span
        self._newest: _Decoded | None = None
        self._count = 0
        self._changed = threading.Condition()
        self._started = time.monotonic()
        self._fault: str | None = None

    def __iter__(self) -> Iterator[Arrival]:
        self._started = time.monotonic()
        reader = threading.Thread(target=self._keep_reading, daemon=True)
        reader.start()
        last = -1
        while not self._stopping.is_set() and (reader.is_alive() or self._newest):
            with self._changed:
                self._changed.wait_for(lambda: self._newest, _POLL_SECONDS)
                newest = self._newest
                self._newest = None
            if newest:
                item = Item(f"{self.name}#{newest.number}", newest.read, time=round(newest.seconds, 3))
                yield Arrival(item, newest.number - last - 1)
                last = newest.number
        if self._is_file and self._fault and last < 0 and not self._stopping.is_set():
            raise InputError(f"{self.name}: {self._fault}")

    def _keep_reading(self) -> None:
        pause = _POLL_SECONDS
        while not self._stopping.is_set():
            count_before = self._count
            fault = self._read_to_the_end()
            if self._is_file or self._stopping.is_set():
                self._fault = fault
                return
            if self._fault is None:
                note(f"No frames from {self.name} ({fault}). Trying again until there are.")
            self._fault = fault
            pause = _POLL_SECONDS if self._count > count_before else min(2 * pause, _LONGEST_PAUSE_SECONDS)
            self._stopping.wait(pause)

    def _read_to_the_end(self) -> str:
        """Offer frames for as long as they come, and then give the reason why they have stopped."""
        try:
            with self._open() as container:
                self._play(container)
        except InputError as error:
            return str(error)
        except av.FFmpegError as error:
            return self._address.cause(error) if self._address else str(error.strerror)
        return self._address.cause(None) if self._address else "it has no frames in that time"

    def _open(self) -> AbstractContextManager[Any]:
        if self._address:
            return self._address.open()
        kind = None if self._is_file else "v4l2"
        return av.open(self._path, "r", kind, timeout=SILENT_SECONDS, metadata_errors="ignore")

    def _play(self, container: Any) -> None:
        stream = picture_stream(container)
        # These deliver a whole segment or file at once, where a camera delivers each frame as it is taken.
        is_recorded = self._is_file or container.format.name == "hls" or (container.duration or 0) > 0
        pacer = Pacer()
        first_time = None
        for count, frame in enumerate(self._frames(container, stream)):
            if is_recorded:
                frame_time = count / float(stream.guessed_rate or 25) if frame.time is None else frame.time
                first_time = frame_time if first_time is None else first_time
                seconds = round(frame_time - first_time, 6)
                if self._span.start and seconds < self._span.start:
                    continue
                if self._span.end and seconds >= self._span.end:
                    return
                self._stopping.wait(pacer.delay(frame_time, time.monotonic()))
            self._offer(partial(raster_of, frame, stream.sample_aspect_ratio, self._limits))

    def _frames(self, container: Any, stream: Any) -> Iterator[av.VideoFrame]:
        for packet in container.demux(stream):
            if self._stopping.is_set():
                return
            with suppress(av.InvalidDataError):  # a lost packet spoils a frame, not the stream
                yield from packet.decode()

    def _offer(self, read: Callable[[], Raster]) -> None:
        if self._fault:
            self._fault = None
            note(f"Frames are coming from {self.name}.")
        with self._changed:
            self._newest = _Decoded(self._count, time.monotonic() - self._started, read)
            self._count += 1
            self._changed.notify()
