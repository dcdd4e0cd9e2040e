"""What a feature space must do."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from oodflow.devices import batch_scale
from oodflow.flows.cfm import CfmDensity
from oodflow.flows.density import Density
from oodflow.flows.paper.density import PaperDensity
from oodflow.flows.paper.straight_path import Hyperparameters
from oodflow.flows.pcf.density import PcfDensity
from oodflow.images.decode import Frame
from oodflow.plan import Plan
from oodflow.stages import Stage, Stages, Tensors

Settings = dict[str, Any]
"""All that is needed, besides the weights, to rebuild a fitted space. Stored as JSON."""

_GREY_LEVELS = 1.0


@dataclass
class Reading:
    """What a space sees in N frames."""

    features: Tensor
    values: dict[str, Tensor]
    """N numbers for each signal and measurement; `oodflow.scoring.signals` lists the kinds."""
    heat: Tensor | None = None
    """N x rows x columns: how strange each part of the frame is."""

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        heats = [part.heat for part in parts if part.heat is not None]
        values = {kind: torch.cat([part.values[kind] for part in parts]) for kind in parts[0].values}
        return cls(torch.cat([part.features for part in parts]), values, torch.cat(heats) if heats else None)


@dataclass
class Fitted:
    training: dict[str, Tensor]
    """The signals that mean something for images that the models have seen."""
    validation: Reading


class Space(nn.Module, ABC):
    batch_size: int
    """On a CPU."""
    training_limit: int
    """The most training images that the space uses under the fast recipe."""
    paper_hyperparameters: Hyperparameters
    heat_signal: str | None = None
    density: Density

    def __init__(self, name: str, device: torch.device) -> None:
        super().__init__()
        self.name = name
        self.device = device
        self.settings: Settings = {}

    @abstractmethod
    def feature_shape(self, training: list[Frame]) -> list[int]:
        """How the paper recipe would lay out the features: as channels x side x side, or as a plain vector."""

    @abstractmethod
    def fit(self, training: list[Frame], validation: list[Frame], plan: Plan, stages: Stages) -> Fitted:
        """Choose the settings and train the weights."""

    @abstractmethod
    def encode(self, frames: list[Frame]) -> Tensor:
        """One batch of frames to their features, N x width."""

    @abstractmethod
    def read(self, frames: list[Frame]) -> Reading:
        """Measure one batch of frames."""

    @property
    def paper(self) -> bool:
        return "paper" in self.settings

    @property
    def rows_a_batch(self) -> int:
        return self.batch_size * batch_scale(self.device)

    def read_all(self, frames: list[Frame], stage: Stage) -> Reading:
        def flat(batch: list[Frame]) -> Tensors:
            return {**(found := self.read(batch)).values, "features": found.features} | (
                {} if found.heat is None else {"heat": found.heat}
            )

        values = stage.batches(flat, frames, self.rows_a_batch, self.device)
        return Reading(features=values.pop("features"), heat=values.pop("heat", None), values=values)

    def encode_all(self, frames: list[Frame], stage: Stage) -> Tensor:
        return self.in_batches(lambda batch: (self.encode(batch),), frames, stage)[0]

    def in_batches(self, work: Callable[[Any], tuple[Tensor, ...]], inputs: Any, stage: Stage) -> tuple[Tensor, ...]:
        def numbered(batch: Any) -> Tensors:
            return {str(index): output for index, output in enumerate(work(batch))}

        outputs = stage.batches(numbered, inputs, self.rows_a_batch, self.device)
        return tuple(outputs[str(index)] for index in range(len(outputs)))

    def stage(self, stages: Stages, what: str, resumable: bool = True) -> Stage:
        return stages.begin(f"{self.name}: {what}", resumable)

    def _flow_settings(self, shape: list[int], hidden: int, plan: Plan) -> Settings:
        if plan.density == "pcf":
            return {"features": math.prod(shape), "pcf": PcfDensity.architecture(math.prod(shape))}
        if not plan.paper:
            return {"features": math.prod(shape), "hidden": min(512, max(64, hidden))}
        return {"features": math.prod(shape), "shape": shape, "paper": asdict(self.paper_hyperparameters.under(plan))}

    def _build_density(self) -> None:
        settings = self.settings
        if self.paper:
            self.density = PaperDensity(settings["shape"], Hyperparameters(**settings["paper"])).to(self.device)
            self.batch_size = min(self.batch_size, self.density.batch_size)
        elif "pcf" in settings:
            self.density = PcfDensity(settings["features"], **settings["pcf"])
        else:
            self.density = CfmDensity(settings["features"], settings["hidden"])


class Decodable(ABC):
    """A space whose features can be turned back into images."""

    @abstractmethod
    def decode(self, features: Tensor) -> Tensor:
        """N x width to N x C x H x W, about in [0, 1], with one channel or three."""


def to_tensor(pixels: np.ndarray, device: torch.device) -> Tensor:
    """uint8 N x H x W x 3 to floats in [0, 1], N x 3 x H x W."""
    levels = torch.from_numpy(pixels)
    if device.type == "cuda":
        levels = levels.pin_memory().to(device, non_blocking=True)
    return levels.permute(0, 3, 1, 2) / 255


def channels_of(frames: list[Frame]) -> int:
    """Three, unless nearly every frame is grey."""
    return 3 if np.mean([np.ptp(frame, axis=2).mean() > _GREY_LEVELS for frame in frames[:2000]]) > 0.01 else 1


def usual_size(frames: list[Frame]) -> tuple[int, int]:
    height, width = np.median([frame.shape[:2] for frame in frames[:2000]], axis=0)
    return int(height), int(width)
