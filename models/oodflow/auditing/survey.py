"""One pass over a data set: each image's features and measurements, and a small picture of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import torch
from pydantic import BaseModel

from oodflow.encoders.backbone import BackboneEncoder
from oodflow.encoders.base import Inputs, usual_overview
from oodflow.encoders.photometry import Photometer
from oodflow.errors import InputError, LimitError
from oodflow.fitting.sample import frame_hash
from oodflow.inputs.data import Data
from oodflow.inputs.decode import decode, surveyed
from oodflow.inputs.frames import Frame, resized
from oodflow.inputs.specs import Overview
from oodflow.inputs.view import WHOLE
from oodflow.inputs.window import Levels
from oodflow.progress import Progress
from oodflow.runtimes.training import Tensors
from oodflow.scoring.executor import Executor
from oodflow.scoring.spaces import in_order
from oodflow.space_names import DINOV2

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
        self._device = device
        self._encoder = BackboneEncoder.plain(DINOV2, device)
        self._executor = Executor([self._encoder], [], WHOLE, device)
        self._by_content: dict[tuple[int, tuple[int, int], Levels | None], Picture] = {}
        self._parts: list[Tensors] = []
        self._measured: Overview | None = None

    @property
    def table(self) -> Tensors:
        """A row for each picture: its `embedding`, its `energies`, and each of its measurements."""
        return {name: torch.cat([part[name] for part in self._parts]) for name in self._parts[0]}

    def add(self, data: Data, ours: bool, progress: Progress) -> int:
        """Gives the count of readable images."""
        count = 0
        looks = self._looks(data)
        while batch := list(islice(looks, self._executor.batch_size)):
            new = []
            for name, frame, levels in batch:
                content = (frame_hash(frame), frame.size, levels)
                if content not in self._by_content:
                    self.pictures.append(self._by_content.setdefault(content, Picture(_shrunk(frame))))
                    new.append(frame)
                (self._by_content[content].ours if ours else self._by_content[content].theirs).append(name)
                count += 1
            if len(self.pictures) > MOST_IMAGES:
                raise LimitError(f"over the limit of {MOST_IMAGES:,} different images in an audit: take it in parts")
            self._parts += [self._measure(new)] if new else []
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

    def _measure(self, frames: list[Frame]) -> Tensors:
        if self._measured is None:
            self._measured = Overview(*(max(_LEAST_MEASURED_SIDE, side) for side in usual_overview(frames)))
            self._photometer = Photometer(self._measured.height, self._measured.width).to(self._device)
        measured = self._measured

        def work(inputs: Inputs, _: list[int]) -> Tensors:
            energies, measurements = self._photometer(inputs[measured])
            found = {"embedding": self._encoder(inputs).embedding, "energies": energies, **measurements}
            return {name: column.cpu() for name, column in found.items()}

        return in_order(self._executor.map(work, frames, [*self._encoder.inputs, measured]))


def _shrunk(frame: Frame) -> Frame:
    height, width = (min(side, _KEPT_SIDE) for side in frame.overview.shape[:2])
    return replace(frame, overview=np.array(resized(frame.overview, (width, height))))
