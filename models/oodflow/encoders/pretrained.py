"""What the encoders with a frozen network share."""

import statistics
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from oodflow.encoders.base import Encoder, Files, Settings, Work
from oodflow.encoders.features import Features
from oodflow.encoders.hub import Origin
from oodflow.encoders.overviews import as_images
from oodflow.inputs.frames import Frame
from oodflow.runtimes.network import Runtime

if TYPE_CHECKING:
    import onnx

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
INT8_GRAPH = "int8.onnx"


class PretrainedEncoder(Encoder):
    runtime: Runtime
    usual_source: str

    def __init__(self, name: str, device: torch.device, stored: Settings | None, files: Files | None = None) -> None:
        super().__init__(name, device, stored, files)
        self.origin = Origin.of(name, self.on_hub, stored, self.files)

    def on_hub(self, source: str) -> str:
        return source or self.usual_source

    @abstractmethod
    def pictures(self, frame: Frame) -> Iterator[np.ndarray]:
        """What the network is shown of a frame, each as 1 x H x W x 3."""

    @abstractmethod
    def features_of(self, outputs: Sequence[Tensor]) -> Features:
        """From what the network gives for whole pictures of one size."""

    @abstractmethod
    def example(self) -> tuple[np.ndarray, bool]:
        """A picture to trace the network with, and whether others may have another size."""

    def build(self, settings: Settings) -> None:
        super().build(settings)
        if INT8_GRAPH in self.files:
            self.runtime.adopt(self.files[INT8_GRAPH], settings["usual_picture"])

    def quantise(self, frames: list[Frame]) -> None:
        """Change to int8, with the ranges that these normal frames show."""
        pictures = [picture for frame in frames for picture in self.pictures(frame)]
        self.settings["usual_picture"] = list(statistics.mode(picture.shape for picture in pictures))
        graph = self.runtime.quantised(*self.example(), pictures)
        self.files.clear()  # the graph holds the weights
        self.files[INT8_GRAPH] = graph
        self.build(self.settings)

    def standalone_files(self) -> Files:
        return self.files if INT8_GRAPH in self.files else self.origin.model_files()

    def as_onnx(self) -> "onnx.ModelProto":
        return self.runtime.as_onnx(*self.example())

    def share(self, work: Work, rows: list[int]) -> list[Features]:
        return self.runtime.share(work, rows)


class Normaliser(nn.Module):
    """uint8 N x H x W x 3 to N x 3 x H x W, as a network was trained to take it."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(-1, 1, 1))
        self.register_buffer("deviation", torch.tensor(deviation, dtype=torch.float32).view(-1, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        return (as_images(pixels) - self.mean) / self.deviation


def precision_settings(precision: str) -> Settings:
    """int8 without a `runtime` is that of release 0.1.0, which has no graph."""
    return {"precision": precision} | ({"runtime": "openvino"} if precision == "int8" else {})


def unit(features: Tensor) -> Tensor:
    return functional.normalize(features, dim=-1)


def joined_layers(layers: Sequence[Tensor]) -> Tensor:
    """Unit vectors in which each layer has an equal say, however large its activations."""
    return torch.cat([unit(layer) for layer in layers], -1) / len(layers) ** 0.5
