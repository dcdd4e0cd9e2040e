"""Files that can hold many pictures: videos, TIFF stacks and DICOM series."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from PIL import Image

from oodflow.errors import InputError
from oodflow.inputs.formats.rasters import Raster

_FRAMES_A_FIT = 300
_LEAST_FPS_A_FIT = 0.5
_ROUNDING_SECONDS = 5e-4
"""Some containers round their times to whole milliseconds."""
_MOST_FPS = 1_000_000


class MultiFrameReader(ABC):
    """Random access to the pictures of one file. Opening it decodes none.

    It reads from its stream for as long as it is used, on one thread at a time.
    """

    file: IO[bytes]
    """The file as it may be stored or sent on, which for DICOM is without its header."""
    times: Sequence[float] | None = None
    """Of a video's frames, in seconds from the first."""
    cut_short: bool = False

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def picture(self, number: int) -> Raster | Image.Image: ...


@dataclass(frozen=True)
class FrameSampling:
    """Which frames of a video are taken."""

    every: int | None = None
    fps: float | None = None
    for_fit: bool = False
    """Unless told otherwise, a fit takes only some, since the rest would show it nothing new."""
    start: float | None = None
    """In seconds from the first frame."""
    end: float | None = None
    """A frame at this very time is left out."""

    def __post_init__(self) -> None:
        if self.every is not None and self.fps is not None:
            raise InputError("thin a video by every or by fps, not both")
        if self.every is not None and self.every < 1:
            raise InputError(f"every must be at least 1, not {self.every}")
        if self.fps is not None and not 0 < self.fps <= _MOST_FPS:
            raise InputError(f"fps must be above 0 and at most {_MOST_FPS:,}, not {self.fps:g}")
        if self.start is not None and not 0 <= self.start < math.inf:
            raise InputError(f"start is a time in seconds, from 0 on, not {self.start:g}")
        if self.end is not None and not (self.start or 0) < self.end < math.inf:
            raise InputError(f"end is a time in seconds after the start at {self.start or 0:g}, not {self.end:g}")

    def numbers(self, times: Sequence[float]) -> Iterator[int]:
        """The numbers of the frames to take, given each frame's time."""
        first = bisect_left(times, (self.start or 0) - _ROUNDING_SECONDS)
        stop = len(times) if self.end is None else bisect_left(times, self.end - _ROUNDING_SECONDS)
        fps = self.fps
        if self.for_fit and not (fps or self.every) and stop - first > _FRAMES_A_FIT:
            seconds = times[stop - 1] - times[first]
            fps = max(_LEAST_FPS_A_FIT, (_FRAMES_A_FIT - 1) / seconds) if seconds else None
        if not fps:
            yield from range(first, stop, self.every or 1)
            return
        last_tick = -1
        for number in range(first, stop):
            tick = math.floor((times[number] - times[first] + _ROUNDING_SECONDS) * fps)
            if tick > last_tick:
                last_tick = tick
                yield number


EVERY_FRAME = FrameSampling()
