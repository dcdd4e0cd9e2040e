"""What a feature space must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from oodflow.flows.cfm import CfmDensity
from oodflow.images.decode import Frame
from oodflow.progress import Progress

Settings = dict[str, Any]
"""All that is needed, besides the weights, to rebuild a fitted space. Stored as JSON."""


@dataclass
class Reading:
    """What a space sees in N frames."""

    features: Tensor
    values: dict[str, Tensor]
    """N numbers for each signal and measurement; `oodflow.scoring.signals` lists the kinds."""
    heat: Tensor
    """N x rows x columns: how strange each part of the frame is."""


class Space(nn.Module, ABC):
    batch_size: int
    training_limit: int
    """The most training images that the space uses."""
    heat_signal: str
    density: CfmDensity

    def __init__(self, name: str, device: torch.device) -> None:
        super().__init__()
        self.name = name
        self.device = device
        self.settings: Settings = {}

    @abstractmethod
    def fit(self, training: list[Frame], validation: list[Frame], epochs: int | None, progress: Progress) -> "Fitted":
        """Choose the settings and train the weights."""

    @abstractmethod
    def read(self, frames: list[Frame]) -> Reading:
        """Measure at most `batch_size` frames."""

    @torch.no_grad()
    def read_all(self, frames: list[Frame], report: Callable[[int, int], None]) -> Reading:
        parts = list(self._batches(self.read, frames, report))
        values = {kind: torch.cat([part.values[kind] for part in parts]) for kind in parts[0].values}
        return Reading(torch.cat([part.features for part in parts]), values, torch.cat([part.heat for part in parts]))

    def stage(self, progress: Progress, what: str) -> Callable[[int, int], None]:
        return partial(progress, f"{self.name}: {what}")

    @torch.no_grad()
    def in_batches(
        self, work: Callable[[Any], tuple[Tensor, ...]], inputs: Any, report: Callable[[int, int], None]
    ) -> tuple[Tensor, ...]:
        """Run `work` on slices of a list or tensor, and join each of its outputs."""
        return tuple(torch.cat(parts) for parts in zip(*self._batches(work, inputs, report), strict=True))

    def _batches(self, work: Callable[[Any], Any], inputs: Any, report: Callable[[int, int], None]) -> Iterator[Any]:
        for start in range(0, len(inputs), self.batch_size):
            yield work(inputs[start : start + self.batch_size])
            report(min(start + self.batch_size, len(inputs)), len(inputs))


@dataclass
class Fitted:
    training: dict[str, Tensor]
    """The signals that mean something for images that the models have seen."""
    validation: Reading


def to_tensor(pixels: np.ndarray, device: torch.device) -> Tensor:
    """uint8 N x H x W x 3 to floats in [0, 1], N x 3 x H x W."""
    return torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2) / 255
