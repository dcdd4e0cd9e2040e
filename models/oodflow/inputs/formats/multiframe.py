"""Files that can hold many pictures: videos, TIFF stacks and DICOM series."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from PIL import Image

from oodflow.errors import InputError
from oodflow.inputs.formats.rasters import Raster

_FRAMES_A_FIT, _LEAST_FPS_A_FIT = 300, 0.5
_MOST_FPS = 1_000_000


class MultiFrameReader(ABC):
    """Opening one decodes no picture. It reads from its stream for as long as it is used, on one thread at a time."""

    file: IO[bytes]
    """All of it that may be stored or sent on."""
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

    def __post_init__(self) -> None:
        if self.every is not None and self.fps is not None:
            raise InputError("thin a video by every or by fps, not both")
        if self.every is not None and self.every < 1:
            raise InputError(f"every must be at least 1, not {self.every}")
        if self.fps is not None and not 0 < self.fps <= _MOST_FPS:
            raise InputError(f"fps must be above 0 and at most {_MOST_FPS:,}, not {self.fps:g}")

    def numbers(self, times: Sequence[float]) -> Iterator[int]:
        fps = self.fps
        if self.for_fit and not (fps or self.every) and len(times) > _FRAMES_A_FIT and times[-1]:
            fps = max(_LEAST_FPS_A_FIT, (_FRAMES_A_FIT - 1) / times[-1])
        last_tick = -1
        for number in range(0, len(times), self.every or 1):
            # Half a millisecond, since some containers round their times to whole ones.
            if not fps or (tick := math.floor((times[number] + 5e-4) * fps)) > last_tick:
                last_tick = tick if fps else -1
                yield number


EVERY_FRAME = FrameSampling()
