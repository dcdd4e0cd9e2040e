"""Video files, frame by frame."""

import io
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile
from typing import IO, Any

import av
import numpy as np

from oodflow.errors import InputError
from oodflow.inputs.formats import mp4_index
from oodflow.inputs.formats.multiframe import MultiFrameReader
from oodflow.inputs.formats.rasters import Raster
from oodflow.inputs.formats.video_frames import picture_stream, raster_of
from oodflow.inputs.limits import ImageLimits

_USUAL_FPS = 25
_KEYS_TRIED = 3
_NEAR_FRAMES = 30
_JOINABLE = ("mpegts", "mpeg", "flv")
"""Pieces of these can be joined end to end, each with a clock of its own."""
_PACKETS_TO_A_JOIN = 2


class Video(MultiFrameReader):
    """A video's frames, numbered by their timestamps, so that a damaged one moves no other and any can be sought."""

    def __init__(self, file: IO[bytes], container: str, limits: ImageLimits) -> None:
        self.file = file
        self._format = container
        self._limits = limits
        self._stamps: array[int] | None = None
        """Each frame's timestamp. None if the frames can only be counted."""
        self._keys: list[int] = []
        self._damaged: set[int] = set()
        self._clock_steps_back = False
        self._frames: Iterator[tuple[int, av.VideoFrame]] = iter(())
        self._held: tuple[float, av.VideoFrame | None] = (np.inf, None)
        self._asked = 0
        if container == "mov":
            mp4_index.check(file, limits)
        try:
            self._open()
        except av.FFmpegError as error:
            raise InputError(f"the video is damaged, or was cut short before its index ({error.strerror})") from None
        limits.check_pixels(self._stream.width, self._stream.height)
        limits.check_frames(self._stream.frames)
        self._index()

    def __len__(self) -> int:
        return len(self.times or ())

    def picture(self, number: int) -> Raster:
        keys = [0, *self._keys[: bisect_right(self._keys, number)]][-_KEYS_TRIED:]
        if self._held[0] < np.inf and self._asked <= number and keys[-1] <= self._asked + _NEAR_FRAMES:
            self._advance(number)
        else:
            # A stream that refreshes its picture in strips shows nothing until well after a key frame.
            for key in dict.fromkeys(reversed(keys)):
                self._frames = self._decoded(key)
                self._held = (-1, None)
                if self._advance(number):
                    break
        found, frame = self._held
        if found != number or frame is None or frame.is_corrupt or frame.pts in self._damaged:
            raise InputError("the frame is damaged, or the video is cut short")
        return raster_of(frame, self._stream.sample_aspect_ratio, self._limits)

    def _advance(self, number: int) -> bool:
        """Decode up to this frame, and tell whether it was there."""
        self._asked = number
        while self._held[0] < number:
            self._held = next(self._frames, (len(self), None))
        return self._held[0] == number

    def _open(self) -> None:
        self.file.seek(0)
        most_pixels = {"max_pixels": str(min(2**31 - 1, int(self._limits.megapixels * 1e6)))}
        # With its format named and no protocol allowed, a playlist cannot make FFmpeg read other files or hosts.
        # FFmpeg would take a clock that steps back by a minute for one that has wrapped, and add 26 hours.
        options = most_pixels | {"protocol_whitelist": "none", "correct_ts_overflow": "0"}
        self._container: Any = av.open(
            _Unowned(self.file), "r", format=self._format, options=options, metadata_errors="ignore"
        )
        self._stream = picture_stream(self._container)
        self._stream.codec_context.options = most_pixels
        self._unread = self._packets()
        self._latest_stamp = -np.inf

    def _index(self) -> None:
        """Read every packet, without decoding it, for the frames' times and the key frames."""
        stamps = array("q")
        keys = array("q")
        suspects: list[tuple[int, int]] = []
        all_stamped = True
        count = 0
        frame_length = 0
        for count, packet in enumerate(self._unread, 1):
            self._limits.check_frames(count)
            all_stamped &= packet.pts is not None
            if packet.is_discard:
                continue
            stamps.append(packet.pts or 0)
            frame_length = packet.duration or frame_length
            if packet.is_keyframe:
                keys.append(packet.pts or 0)
                # Where two pieces are joined, the packet counter jumps, and FFmpeg blames a frame that is whole.
                while suspects and count - suspects[-1][0] <= _PACKETS_TO_A_JOIN:
                    suspects.pop()
            if packet.is_corrupt and packet.pts is not None:
                suspects.append((count, packet.pts))
        if not stamps:
            raise InputError("the video has no frames")
        self._damaged = {stamp for _, stamp in suspects}
        stream = self._stream
        ordered = np.unique(stamps)
        # Some containers have only the order of decoding, which is not that of showing. Their frames are counted.
        unordered = self._format == "avi" and stream.codec_context.has_b_frames
        if all_stamped and len(ordered) == len(stamps) and not unordered:
            self._stamps = array("q", ordered.tobytes())
            self._keys = np.searchsorted(ordered, np.unique(keys)).tolist()
            self.times = array("d", ((ordered - ordered[0]) * float(stream.time_base)).round(6).tobytes())
        else:
            self.times = array("d", np.arange(len(stamps)) / float(stream.guessed_rate or _USUAL_FPS))
        if self._format == "mov":
            self.cut_short = count < stream.frames
        elif self._format in ("matroska", "avi") and len(self._container.streams) == 1:
            stated = (
                stream.frames * stream.time_base if stream.frames else (self._container.duration or 0) / av.time_base
            )
            self.cut_short = all_stamped and float((ordered[-1] + 4 * frame_length) * stream.time_base) + 0.2 < stated

    def _packets(self) -> Iterator[av.Packet]:
        """The packets from here on. Where the clock steps back, the timestamps are moved so that they go on rising."""
        shift = 0
        step = 1
        last_dts = -np.inf
        with suppress(av.FFmpegError):  # what comes before the damage is still good
            for packet in self._container.demux(self._stream):
                if not packet.size or (packet.is_corrupt and self._format != "mpegts"):
                    continue
                if self._format in _JOINABLE and packet.pts is not None and packet.dts is not None:
                    if packet.dts < last_dts:
                        self._clock_steps_back = True
                        shift = int(self._latest_stamp) + (packet.duration or step) - packet.pts
                    elif last_dts > -np.inf:
                        step = int(packet.dts - last_dts) or step
                    last_dts = packet.dts
                    packet.pts += shift
                    packet.dts += shift
                    self._latest_stamp = max(self._latest_stamp, packet.pts)
                yield packet

    def _from(self, key: int) -> Iterator[av.Packet]:
        """The packets from a key frame on. If a seek does not meet that frame, the file is read from its start."""
        stamp = self._stamps[key] if self._stamps and key else None
        if stamp is not None and not self._clock_steps_back:
            with suppress(av.FFmpegError):
                self._container.seek(stamp, stream=self._stream)
                packets = dropwhile(lambda each: each.pts != stamp and (each.dts or 0) <= stamp, self._packets())
                first = next(packets, None)
                if first is not None and first.pts == stamp:
                    yield first
                    yield from packets
                    return
        if self._clock_steps_back and stamp is not None and stamp > self._latest_stamp:
            self._stream.codec_context.flush_buffers()  # such a file cannot be sought, but the frame lies ahead
        else:
            self._open()
        yield from dropwhile(lambda each: stamp is not None and each.pts != stamp, self._unread)

    def _decoded(self, key: int) -> Iterator[tuple[int, av.VideoFrame]]:
        """The frames from a key frame on, each with its number."""

        def frames() -> Iterator[av.VideoFrame]:
            for packet in self._from(key):
                with suppress(av.FFmpegError):
                    yield from self._stream.decode(packet)
            with suppress(av.FFmpegError):
                yield from self._stream.decode(None)

        for count, frame in enumerate(frames()):
            if self._stamps is None:
                yield count, frame
            elif frame.pts is not None:
                number = bisect_left(self._stamps, frame.pts)
                if number < len(self._stamps) and self._stamps[number] == frame.pts:
                    yield number, frame


class _Unowned:
    """A file without its name and `close`. It answers a seek to nowhere as FFmpeg expects, and does not raise."""

    def __init__(self, file: IO[bytes]) -> None:
        self.read = file.read
        self.tell = file.tell
        self._seek = file.seek

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with suppress(OSError, ValueError):
            return self._seek(offset, whence)
        return -1
