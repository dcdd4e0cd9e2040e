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
from oodflow.inputs.formats.multiframe import MultiFrameReader
from oodflow.inputs.formats.rasters import Raster
from oodflow.inputs.limits import ImageLimits

_ORIENTATIONS = {90: 8, 180: 3, 270: 6}
"""From degrees anticlockwise to EXIF's numbers."""
_USUAL_FPS = 25
_KEYS_TRIED, _NEAR_FRAMES = 3, 30


class Video(MultiFrameReader):
    """Frames are numbered from the packets' times, so that a damaged one moves no other, and any can be sought."""

    def __init__(self, file: IO[bytes], container: str, limits: ImageLimits) -> None:
        self.file, self._format, self._limits = file, container, limits
        self._frames: Iterator[tuple[int, av.VideoFrame]] = iter(())
        self._held: tuple[float, av.VideoFrame | None] = (np.inf, None)
        self._asked = 0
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
                self._frames, self._held = self._decoded(key), (-1, None)
                if self._advance(number):
                    break
        found, frame = self._held
        if found != number or frame is None or frame.is_corrupt:
            raise InputError("the frame is damaged, or the video is cut short")
        return raster_of(frame, self._limits)

    def _advance(self, number: int) -> bool:
        self._asked = number
        while self._held[0] < number:
            self._held = next(self._frames, (len(self), None))
        return self._held[0] == number

    def _open(self) -> None:
        self.file.seek(0)
        # With its format named and no protocol allowed, a playlist cannot make FFmpeg read other files or hosts.
        self._options = {
            "protocol_whitelist": "none",
            "max_pixels": str(min(2**31 - 1, int(self._limits.megapixels * 1e6))),
        }
        self._container: Any = av.open(
            _Unowned(self.file), "r", format=self._format, options=self._options, metadata_errors="ignore"
        )
        self._stream = picture_stream(self._container)
        self._stream.codec_context.options = {"max_pixels": self._options["max_pixels"]}

    def _index(self) -> None:
        stamps, keys, count, stamped, length = array("q"), array("q"), 0, True, 0
        for count, packet in enumerate(self._packets(), 1):
            self._limits.check_frames(count)
            stamped &= packet.pts is not None
            if not packet.is_discard:
                stamps.append(packet.pts or 0)
                keys.extend([packet.pts or 0] * packet.is_keyframe)
                length = packet.duration or length
        if not stamps:
            raise InputError("the video has no frames")
        stream, ordered = self._stream, np.unique(stamps)
        # Some containers have only the order of decoding, which is not that of showing. Their frames are counted.
        unordered = self._format == "avi" and stream.codec_context.has_b_frames
        if stamped and len(ordered) == len(stamps) and not unordered:
            self._stamps: array[int] | None = array("q", ordered.tobytes())
            self._keys = np.searchsorted(ordered, np.unique(keys)).tolist()
            self.times = array("d", ((ordered - ordered[0]) * float(stream.time_base)).round(6).tobytes())
        else:
            self._stamps, self._keys = None, []
            self.times = array("d", np.arange(len(stamps)) / float(stream.guessed_rate or _USUAL_FPS))
        if self._format == "mov":
            self.cut_short = count < stream.frames
        elif self._format in ("matroska", "avi") and len(self._container.streams) == 1:
            stated = (
                stream.frames * stream.time_base if stream.frames else (self._container.duration or 0) / av.time_base
            )
            self.cut_short = float((ordered[-1] + 4 * length) * stream.time_base) + 0.2 < stated and stamped

    def _packets(self) -> Iterator[av.Packet]:
        with suppress(av.FFmpegError):  # what comes before the damage is still good
            yield from (each for each in self._container.demux(self._stream) if each.size and not each.is_corrupt)

    def _from(self, key: int) -> Iterator[av.Packet]:
        """Not every container seeks truly. If the key frame is not met, the file is read from its start."""
        stamp = self._stamps[key] if self._stamps and key else None
        if stamp is not None:
            with suppress(av.FFmpegError):
                self._container.seek(stamp, stream=self._stream)
                packets = dropwhile(lambda each: each.pts != stamp and (each.dts or 0) <= stamp, self._packets())
                if (first := next(packets, None)) is not None and first.pts == stamp:
                    yield first
                    yield from packets
                    return
        self._open()
        yield from dropwhile(lambda each: stamp is not None and each.pts != stamp, self._packets())

    def _decoded(self, key: int) -> Iterator[tuple[int, av.VideoFrame]]:
        def frames() -> Iterator[av.VideoFrame]:
            for packet in self._from(key):
                with suppress(av.FFmpegError):
                    yield from self._stream.decode(packet)
            with suppress(av.FFmpegError):
                yield from self._stream.decode(None)

        for count, frame in enumerate(frames()):
            if self._stamps is None:
                yield count, frame
            elif (
                frame.pts is not None
                and frame.pts in self._stamps[(at := bisect_left(self._stamps, frame.pts)) : at + 1]
            ):
                yield at, frame


class _Unowned:
    """A file without its name and `close`. It answers a seek to nowhere as FFmpeg expects, and does not raise."""

    def __init__(self, file: IO[bytes]) -> None:
        self.read, self.tell, self._seek = file.read, file.tell, file.seek

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with suppress(OSError, ValueError):
            return self._seek(offset, whence)
        return -1


def picture_stream(container: Any) -> Any:
    """Cover art is no video."""
    for stream in container.streams.video:
        if stream.codec_context and not stream.disposition & av.stream.Disposition.attached_pic:
            return stream
    raise InputError("it holds no video that can be decoded, or was cut short before its index")


def raster_of(frame: av.VideoFrame, limits: ImageLimits) -> Raster:
    limits.check_pixels(frame.width, frame.height)
    orientation = _ORIENTATIONS.get(round(frame.rotation) % 360, 1)
    if len(parts := frame.format.components) == 1 and parts[0].bits > 8:
        return Raster(frame.to_ndarray(format="gray16le")[..., None], 65535, orientation)
    return Raster(frame.to_ndarray(format="rgb24"), 255, orientation)
