"""What the encoders with a frozen backbone share."""

import statistics
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from oodflow.config import Precision
from oodflow.encoders.base import Encoder, EncoderConfig, Files, Inputs, as_images, unit
from oodflow.encoders.hub import Origin
from oodflow.extras import import_extra
from oodflow.inputs.frames import Frame
from oodflow.inputs.specs import Detail, InputSpec, Mask
from oodflow.runtimes import graphs

if TYPE_CHECKING:
    import onnx

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
INT8_GRAPH = "int8.onnx"


class PretrainedConfig(EncoderConfig):
    source: str
    revision: str | None
    weights_sha256: str
    precision: Precision = "float32"
    usual_picture: tuple[int, ...] = ()
    """The shape for which an int8 graph gets kernels of its own."""
    masked: bool = False


class PretrainedEncoder(Encoder):
    """An encoder around a `backbone`: a frozen module from uint8 N x H x W x 3 to a tuple of tensors.

    The backbone's weights are not stored with a detector. They come from its `origin`, or from its int8 graph.
    """

    config: PretrainedConfig
    exportable = True
    picture: InputSpec
    """What the backbone is shown."""
    mask: Mask | None = None
    backbone: nn.Module

    def __init__(self, config: PretrainedConfig, device: torch.device, files: Files) -> None:
        super().__init__(config, device, files)
        self.device = device
        self.origin = Origin(config.source, config.revision, config.weights_sha256, files)
        if self.is_quantised:
            self.backbone = graphs.OpenVinoModule(files[INT8_GRAPH], config.usual_picture)

    @property
    def inputs(self) -> list[InputSpec]:
        return [self.picture, self.mask] if self.mask else [self.picture]

    @property
    def is_quantised(self) -> bool:
        return INT8_GRAPH in self.files

    @abstractmethod
    def example_picture(self) -> Tensor:
        """A small input to trace the backbone with."""

    def pictures(self, frame: Frame) -> Iterator[np.ndarray]:
        """What the backbone is shown of a frame, each as 1 x H x W x 3."""
        yield self.picture.array(frame)[None]

    def visible(self, inputs: Inputs) -> Tensor | None:
        return inputs[self.mask] if self.mask else None

    def quantise(self, frames: list[Frame]) -> None:
        """Change the backbone to int8, with the ranges that these normal frames show."""
        quantising = import_extra("oodflow.runtimes.quantising", "onnx")
        pictures = [picture for frame in frames for picture in self.pictures(frame)]
        graph = quantising.quantised(self.as_onnx(), pictures)
        self.config.usual_picture = statistics.mode(picture.shape for picture in pictures)
        self.files.clear()  # the graph holds the weights
        self.files[INT8_GRAPH] = graph
        self.backbone = graphs.OpenVinoModule(graph, self.config.usual_picture)

    def standalone_files(self) -> Files:
        return self.files if self.is_quantised else self.origin.model_files()

    def as_onnx(self) -> "onnx.ModelProto":
        """The backbone, for one picture."""
        if self.is_quantised:
            import onnx

            return onnx.load_from_string(self.files[INT8_GRAPH])
        free_axes = [(1, 2)] if isinstance(self.picture, Detail) else []
        return graphs.exported(self.backbone, [self.example_picture().to(self.device)], free_axes)


class Normaliser(nn.Module):
    """uint8 N x H x W x 3 to N x 3 x H x W, as a network was trained to take it."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(-1, 1, 1))
        self.register_buffer("deviation", torch.tensor(deviation, dtype=torch.float32).view(-1, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        return ((as_images(pixels) - self.mean) / self.deviation).to(self.mean.dtype)


def frozen(backbone: nn.Module, precision: Precision, device: torch.device) -> nn.Module:
    """Ready to run on the device. A CPU has no fast float16, so there a float16 detector runs in float32."""
    backbone = backbone.eval().requires_grad_(False).to(device)
    return backbone.half() if precision == "float16" and device.type == "cuda" else backbone


def joined_layers(layers: Sequence[Tensor]) -> Tensor:
    """Unit vectors in which each layer has an equal weight, however large its activations are."""
    return torch.cat([unit(layer.float()) for layer in layers], -1) / len(layers) ** 0.5
