"""A user's own network, as an ONNX file. ONNX Runtime runs it, on the CPU."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from oodflow.config import FitConfig
from oodflow.encoders import names
from oodflow.encoders.base import Encoder, Files, Settings, Work
from oodflow.encoders.features import Features
from oodflow.encoders.hub import first_line
from oodflow.encoders.photometry import LUMA_CHROMA
from oodflow.encoders.pretrained import IMAGENET_DEVIATION, IMAGENET_MEAN, unit
from oodflow.errors import InputError
from oodflow.inputs.formats.vectors import MOST_WIDTH
from oodflow.inputs.frames import Frame, stretched
from oodflow.inputs.view import View
from oodflow.runtimes import cores, graphs

_GRAPH = "network.onnx"
_USUAL_SIDE = 224
_TYPES = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(uint8)": "uint8"}
_AFTER_THE_LAST_LAYER = ("Softmax", "LogSoftmax", "Sigmoid", "Identity", "Cast", "Add")


class OnnxEncoder(Encoder):
    def __init__(self, name: str, device: torch.device, stored: Settings | None, files: Files | None = None) -> None:
        super().__init__(name, device, stored, files)
        self._source = names.parse(name)[1]
        with self._blaming_the_file():
            if stored is None:
                self.files[_GRAPH] = _with_features_as_output(Path(self._source).expanduser())
            self._session = graphs.onnx_session(self.files[_GRAPH], threads=1)

    def choose(self, training: list[Frame], plan: FitConfig, view: View) -> Settings:
        with self._blaming_the_file():
            self.settings = {"input": _input_of(self._session)}
            (width,) = self._features(training[0]).shape
            if not 1 < width <= MOST_WIDTH:
                raise ValueError(f"it gives {width} numbers for an image, and a space takes from 2 to {MOST_WIDTH}")
        return self.settings | {"shape": [width], "sha256": hashlib.sha256(self.files[_GRAPH]).hexdigest()}

    def encode(self, frames: list[Frame]) -> Features:
        found = np.nan_to_num(np.stack([self._features(frame) for frame in frames]), posinf=0, neginf=0)
        return Features(unit(torch.from_numpy(found).to(self.device)))

    def share(self, work: Work, rows: list[int]) -> list[Features]:
        return cores.side_by_side(work, rows, self.batch_size, rows_a_thread=1)

    def _features(self, frame: Frame) -> np.ndarray:
        """A map or a row of tokens is averaged."""
        given = self.settings["input"]
        pixels = stretched([frame], given["height"], given["width"])
        if len(given["mean"]) == 1:
            pixels = (pixels @ np.array(LUMA_CHROMA[0])).round()[..., None]
        if given["type"] != "uint8":
            pixels = (pixels / 255 - given["mean"]) / given["deviation"]
        pixels = np.moveaxis(pixels, -1, given["channel_axis"]).astype(given["type"]).repeat(given["batch"], 0)
        found = self._session.run(None, {given["name"]: pixels})[0][:1].astype(np.float32)
        found = np.moveaxis(found, given["channel_axis"], -1) if found.ndim == 4 else found
        return np.asarray(found.reshape(-1, found.shape[-1]).mean(0))

    @contextmanager
    def _blaming_the_file(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # ONNX, protobuf and ONNX Runtime share no base class
            raise InputError(f"cannot use {self._source} as an ONNX network: {first_line(error)}") from error


def _with_features_as_output(path: Path) -> bytes:
    """One file, with any weights that lay beside it. A classifier's few scores say less than what they are made of."""
    import onnx

    graph = (model := onnx.load(path, format="protobuf")).graph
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
    if not node or node.op_type not in ("Gemm", "MatMul") or len(shape := shapes.get(node.input[1], [])) != 2:
        return None
    transposed = any(each.name == "transB" and each.i for each in node.attribute)
    width, classes = shape[::-1] if transposed else shape
    return str(node.input[0]) if classes < width <= MOST_WIDTH else None


def _input_of(session: Any) -> Settings:
    inputs = session.get_inputs()
    if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type not in _TYPES:
        raise ValueError("it must have one input: a batch of images, in float32, float16 or uint8")
    shape = [side if isinstance(side, int) and side > 0 else None for side in inputs[0].shape]
    if (axis := next((axis for axis in (1, 3) if shape[axis] in (1, 3)), None)) is None:
        raise ValueError(f"its input of shape {inputs[0].shape} has no axis of 1 or 3 channels")
    channels, said = shape.pop(axis) or 0, session.get_modelmeta().custom_metadata_map
    mean, deviation = (
        np.broadcast_to(np.array(said[key].strip("[]()").split(","), float) if key in said else usual, channels)
        for key, usual in (("mean", IMAGENET_MEAN[:channels]), ("std", IMAGENET_DEVIATION[:channels]))
    )
    return {
        "name": inputs[0].name,
        "type": _TYPES[inputs[0].type],
        "batch": shape[0] or 1,
        "height": shape[1] or _USUAL_SIDE,
        "width": shape[2] or _USUAL_SIDE,
        "channel_axis": axis,
        "mean": mean.tolist(),
        "deviation": deviation.tolist(),
    }
