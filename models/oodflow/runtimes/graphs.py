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
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, threads
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class Graph:
    """Runs on the CPU, with as many threads as torch has on the calling thread. Any thread may call it."""

    def __init__(self, model: bytes, usual_shape: Sequence[int] = ()) -> None:
        """An input of the usual shape gets kernels of its own, which are a quarter faster than those for any shape."""
        self._model, self._usual_shape, self._threads = model, tuple(usual_shape), torch.get_num_threads()
        self._compiled: dict[_Variant, Any] = {}
        self._lock, self._local = threading.Lock(), threading.local()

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
        model, streams = _core().read_model(self._model), max(1, self._threads // variant.team)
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


class _Variant(NamedTuple):
    process: int
    team: int
    usual: bool


@cache
def _core() -> Any:
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]  # or it reports its use to its makers
    if limit := os.environ.get("ONEDNN_MAX_CPU_ISA"):  # it crashes if only some of its kernels are held back
        os.environ.setdefault("OV_CPU_MAX_ISA", limit)
    import openvino

    return openvino.Core()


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
