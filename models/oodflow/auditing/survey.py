"""One pass over a data set: each image's features and measurements, and a small picture of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import torch
from pydantic import BaseModel

from oodflow.encoders.backbone import BackboneEncoder
from oodflow.encoders.base import usual_overview
from oodflow.encoders.features import Features
from oodflow.encoders.names import DINOV2
from oodflow.encoders.overviews import Overviews
from oodflow.encoders.photometry import Photometer
from oodflow.errors import InputError, LimitError
from oodflow.fitting.sample import frame_hash
from oodflow.inputs.data import Data
from oodflow.inputs.decode import decode, surveyed
from oodflow.inputs.frames import Frame, resized
from oodflow.inputs.view import WHOLE
from oodflow.inputs.window import Levels
from oodflow.progress import Progress
from oodflow.runtimes.arithmetic import exact_arithmetic
from oodflow.runtimes.devices import batch_scale

MOST_IMAGES = 100_000
_KEPT_SIDE, _LEAST_MEASURED_SIDE = 96, 16


class Unreadable(BaseModel):
    filename: str
    error: str


@dataclass
class Picture:
    """One that may lie in several files, in the set under audit or in the one that it is held against."""

    frame: Frame
    ours: list[str] = field(default_factory=list)
    theirs: list[str] = field(default_factory=list)


class Survey:
    def __init__(self, device: torch.device) -> None:
        self.pictures: list[Picture] = []
        self.unreadable: list[Unreadable] = []
        self._device, self._encoder = device, BackboneEncoder(DINOV2, device, None)
        self._encoder.build({})
        self._by_content: dict[tuple[int, tuple[int, int], Levels | None], Picture] = {}
        self._parts: list[Features] = []
        self._measured_size: tuple[int, int] | None = None

    @property
    def features(self) -> Features:
        """A row for each picture, with `energies` among the extras."""
        return Features.joined(self._parts)

    def add(self, data: Data, ours: bool, progress: Progress) -> int:
        """Gives the count of readable images."""
        rows, count = max(1, int(self._encoder.batch_size * batch_scale(self._device))), 0
        looks = self._looks(data)
        while batch := list(islice(looks, rows)):
            new = []
            for name, frame, levels in batch:
                if (content := (frame_hash(frame), frame.size, levels)) not in self._by_content:
                    self.pictures.append(self._by_content.setdefault(content, Picture(_shrunk(frame))))
                    new.append(frame)
                (self._by_content[content].ours if ours else self._by_content[content].theirs).append(name)
                count += 1
            if len(self.pictures) > MOST_IMAGES:
                raise LimitError(f"over the limit of {MOST_IMAGES:,} different images in an audit: take it in parts")
            self._parts += [self._features(new)] if new else []
            progress("reading", count, 0)
        return count

    def _looks(self, data: Data) -> Iterator[tuple[str, Frame, Levels | None]]:
        """A deep picture that uses a narrow range is shown in its own, or all such pictures would be one grey."""
        for item in data:
            try:
                frame, levels = surveyed(picture := item.read(), data.limits)
                if levels and levels.are_wide:
                    frame, levels = decode(picture, data.limits, WHOLE), None
            except InputError as error:
                self.unreadable.append(Unreadable(filename=item.name, error=str(error)))
            else:
                yield item.name, frame, levels

    @torch.no_grad()
    @exact_arithmetic()
    def _features(self, frames: list[Frame]) -> Features:
        if self._measured_size is None:
            height, width = (max(_LEAST_MEASURED_SIDE, side) for side in usual_overview(frames))
            self._measured_size, self._photometer = (height, width), Photometer(height, width).to(self._device)
        parts = self._encoder.runtime.share(lambda some: self._encoder.encode(some).whole.cpu(), frames)
        energies, measured = self._photometer(Overviews(frames, self._device).levels(*self._measured_size))
        values = {name: column.cpu() for name, column in measured.items()}
        return Features(torch.cat(parts), values=values, extras={"energies": energies.cpu()})


def _shrunk(frame: Frame) -> Frame:
    height, width = (min(side, _KEPT_SIDE) for side in frame.overview.shape[:2])
    return replace(frame, overview=np.array(resized(frame.overview, (width, height))))
