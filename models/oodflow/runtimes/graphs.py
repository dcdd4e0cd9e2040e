"""ONNX graphs: made from torch's modules, and run by OpenVINO or ONNX Runtime, which all load late."""

import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from oodflow.errors import InputError
from oodflow.extras import import_extra

if TYPE_CHECKING:
    import onnx

OPSET = 20
_TALKATIVE = ("torch.onnx", "torch.export", "torch._export", "onnxscript", "onnx_ir")


def exported(
    module: nn.Module,
    examples: Sequence[Tensor],
    free_axes: Sequence[Sequence[int]] = (),
    rewrites: Mapping[Any, Callable[..., Any]] | None = None,
) -> "onnx.ModelProto":
    """For each input, the axes that may have any length. `rewrites` say operators in terms of others."""
    import_extra("onnxscript", "onnx")
    shapes = torch.export.ShapesCollection()
    for example, axes in zip(examples, free_axes, strict=False):
        shapes[example] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    try:
        with _quietly(), torch.no_grad():
            traced = torch.export.export(module.eval(), tuple(examples), dynamic_shapes=shapes, strict=False)
            traced.example_inputs = None  # from these, torch 2.9 writes checks that it then cannot run
            traced = traced.run_decompositions(dict(rewrites)) if rewrites else traced
            program = torch.onnx.export(traced, opset_version=OPSET, verbose=False)
    except RuntimeError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"torch cannot turn this network into an ONNX graph ({cause})") from error
    assert program
    model = program.model_proto
    for part in (*model.graph.node, *model.graph.input, *model.graph.output, *model.graph.value_info, model.graph):
        del part.metadata_props[:]  # they name the files of the machine that made it
    return model


def onnx_session(model: bytes, threads: int = 0) -> Any:
    """On the CPU, and on all its cores unless told otherwise."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    onnxruntime = import_extra("onnxruntime", "onnx")
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, threads
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class Graph:
    """Runs on the CPU, with as many threads as torch has on the calling thread. Any thread may call it."""

    def __init__(self, model: bytes, usual_shape: Sequence[int] = ()) -> None:
        """An input of the usual shape gets kernels of its own, which are a quarter faster than those for any shape."""
        self._model = model
        self._usual_shape = tuple(usual_shape)
        self._threads = torch.get_num_threads()
        self._compiled: dict[_Variant, Any] = {}
        self._lock = threading.Lock()
        self._local = threading.local()

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        variant = _Variant(os.getpid(), torch.get_num_threads(), image.shape == self._usual_shape)
        requests: dict[Any, Any] = self._local.__dict__
        if variant not in requests:
            with self._lock:
                if variant not in self._compiled:
                    self._compiled[variant] = self._compile(variant)
            requests[variant] = self._compiled[variant].create_infer_request()
        return list(requests[variant].infer([image]).values())

    def _compile(self, variant: "_Variant") -> Any:
        model = _core().read_model(self._model)
        streams = max(1, self._threads // variant.team)
        if variant.usual:
            model.reshape(list(self._usual_shape))
        options = {
            "INFERENCE_PRECISION_HINT": "f32",  # for all that is not int8, so that processors agree
            "INFERENCE_NUM_THREADS": streams * variant.team,
            "NUM_STREAMS": streams,
            "ENABLE_CPU_PINNING": False,
            "ENABLE_HYPER_THREADING": True,
        }
        return _core().compile_model(model, "CPU", options)


class OpenVinoModule(nn.Module):
    """A stored graph as a module. It was made for one picture, and runs on the CPU wherever its input lies."""

    def __init__(self, model: bytes, usual_shape: Sequence[int]) -> None:
        super().__init__()
        self._graph = Graph(model, usual_shape)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        outputs = [self._graph(picture[None]) for picture in pixels.cpu().numpy()]
        return tuple(torch.from_numpy(np.concatenate(parts)).to(pixels.device) for parts in zip(*outputs, strict=True))


class _Variant(NamedTuple):
    process: int
    team: int
    usual: bool


@cache
def _core() -> Any:
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]  # or it reports its use to its makers
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA")
    if limit:  # it crashes if only some of its kernels are held back
        os.environ.setdefault("OV_CPU_MAX_ISA", limit)
    return import_extra("openvino", "onnx").Core()


@contextmanager
def _quietly() -> Iterator[None]:
    levels = {logger: logger.level for logger in map(logging.getLogger, _TALKATIVE)}
    try:
        for logger in levels:
            logger.setLevel(logging.CRITICAL)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
