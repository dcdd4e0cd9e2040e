"""A user's own network, as an ONNX file. ONNX Runtime runs it, on the CPU."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pydantic import BaseModel

from oodflow import space_names
from oodflow.encoders.base import Encoder, EncoderConfig, Features, Files, FitContext, Inputs, unit
from oodflow.encoders.hub import first_line
from oodflow.encoders.photometry import LUMA_CHROMA
from oodflow.encoders.pretrained import IMAGENET_DEVIATION, IMAGENET_MEAN
from oodflow.errors import InputError
from oodflow.extras import import_extra
from oodflow.inputs.formats.vectors import MOST_WIDTH
from oodflow.inputs.specs import InputSpec, Overview
from oodflow.runtimes import graphs

_GRAPH = "network.onnx"
_USUAL_SIDE = 224
_TYPES = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(uint8)": "uint8"}
_AFTER_THE_LAST_LAYER = ("Softmax", "LogSoftmax", "Sigmoid", "Identity", "Cast", "Add")


class GraphInput(BaseModel):
    name: str
    type: str
    batch: int
    height: int
    width: int
    channel_axis: int
    mean: list[float]
    deviation: list[float]


class OnnxConfig(EncoderConfig):
    input: GraphInput
    sha256: str


class OnnxEncoder(Encoder):
    """The graph is run for one image at a time, since it may fix the size of its batch."""

    Config = OnnxConfig
    config: OnnxConfig

    def __init__(self, config: OnnxConfig, device: torch.device, files: Files) -> None:
        super().__init__(config, device, files)
        self._session = graphs.onnx_session(files[_GRAPH], threads=1)
        self._picture = Overview(config.input.height, config.input.width)

    @classmethod
    def create(cls, space: str, context: FitContext, device: torch.device) -> Self:
        source = space_names.parse(space)[1]
        import_extra("onnxruntime", "onnx")
        with _blaming(source):
            graph = _with_features_as_output(Path(source).expanduser())
            taken = _input_of(graphs.onnx_session(graph, threads=1))
            config = OnnxConfig(shape=[0], input=taken, sha256=hashlib.sha256(graph).hexdigest())
            encoder = cls(config, device, {_GRAPH: graph})
            (width,) = encoder._features(encoder._picture.array(context.frames[0])).shape
            if not 1 < width <= MOST_WIDTH:
                raise ValueError(f"it gives {width} numbers for an image, and a space takes from 2 to {MOST_WIDTH}")
        config.shape = [width]
        return encoder

    @property
    def inputs(self) -> list[InputSpec]:
        return [self._picture]

    def forward(self, inputs: Inputs) -> Features:
        pixels = inputs[self._picture]
        found = np.stack([self._features(image) for image in pixels.cpu().numpy()])
        return Features(unit(torch.from_numpy(found).to(pixels.device)))

    def _features(self, image: np.ndarray) -> np.ndarray:
        """A map or a row of tokens is averaged."""
        taken = self.config.input
        pixels = image[None]
        if len(taken.mean) == 1:
            pixels = (pixels @ np.array(LUMA_CHROMA[0])).round()[..., None]
        if taken.type != "uint8":
            pixels = (pixels / 255 - taken.mean) / taken.deviation
        pixels = np.moveaxis(pixels, -1, taken.channel_axis).astype(taken.type).repeat(taken.batch, 0)
        found = self._session.run(None, {taken.name: pixels})[0][:1].astype(np.float32)
        if found.ndim == 4:
            found = np.moveaxis(found, taken.channel_axis, -1)
        return np.asarray(found.reshape(-1, found.shape[-1]).mean(0))


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX, protobuf and ONNX Runtime share no base class
        raise InputError(f"cannot use {source} as an ONNX network: {first_line(error)}") from error


def _with_features_as_output(path: Path) -> bytes:
    """One file, with any weights that lay beside it. A classifier's few scores say less than what they are made of."""
    import onnx

    model = onnx.load(path, format="protobuf")
    graph = model.graph
    if not graph.output:
        raise ValueError("it has no output")
    chosen = next((output.name for output in graph.output if output.name == "features"), None)
    chosen = chosen or _before_the_last_layer(graph) or graph.output[0].name
    del graph.output[:]
    graph.output.add().name = chosen
    return bytes(model.SerializeToString())


def _before_the_last_layer(graph: Any) -> str | None:
    """The input of a dense layer that narrows to the first output, if there is one."""
    makers = {name: node for node in graph.node for name in node.output}
    shapes = {weight.name: list(weight.dims) for weight in graph.initializer}
    node = makers.get(graph.output[0].name)
    while node and node.op_type in _AFTER_THE_LAST_LAYER:
        inputs = [name for name in node.input if name not in shapes]
        node = makers.get(inputs[0]) if len(inputs) == 1 else None
    if not node or node.op_type not in ("Gemm", "MatMul"):
        return None
    shape = shapes.get(node.input[1], [])
    if len(shape) != 2:
        return None
    transposed = any(each.name == "transB" and each.i for each in node.attribute)
    width, classes = shape[::-1] if transposed else shape
    return str(node.input[0]) if classes < width <= MOST_WIDTH else None


def _input_of(session: Any) -> GraphInput:
    inputs = session.get_inputs()
    if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type not in _TYPES:
        raise ValueError("it must have one input: a batch of images, in float32, float16 or uint8")
    shape = [side if isinstance(side, int) and side > 0 else None for side in inputs[0].shape]
    axis = next((axis for axis in (1, 3) if shape[axis] in (1, 3)), None)
    if axis is None:
        raise ValueError(f"its input of shape {inputs[0].shape} has no axis of 1 or 3 channels")
    channels = shape.pop(axis) or 0
    said = session.get_modelmeta().custom_metadata_map
    mean, deviation = (
        np.broadcast_to(np.array(said[key].strip("[]()").split(","), float) if key in said else usual, channels)
        for key, usual in (("mean", IMAGENET_MEAN[:channels]), ("std", IMAGENET_DEVIATION[:channels]))
    )
    return GraphInput(
        name=inputs[0].name,
        type=_TYPES[inputs[0].type],
        batch=shape[0] or 1,
        height=shape[1] or _USUAL_SIDE,
        width=shape[2] or _USUAL_SIDE,
        channel_axis=axis,
        mean=mean.tolist(),
        deviation=deviation.tolist(),
    )
