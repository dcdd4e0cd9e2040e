"""DINOv2's features at each precision, beside plain transformers in float32."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from typing import get_args

import numpy as np
import torch
import transformers

from oodflow.config import FitConfig, Precision
from oodflow.encoders.backbone import DINOV2_SMALL, BackboneEncoder
from oodflow.encoders.base import Encoder, FitContext
from oodflow.inputs.frames import Frame
from oodflow.inputs.view import WHOLE
from oodflow.runtimes.devices import batch_scale, choose_device
from oodflow.scoring.executor import Executor
from oodflow.space_names import DINOV2
from parts import bench
from parts.speed.timing import in_turns

_BATCH = 16


def plain_model(device: torch.device) -> torch.nn.Module:
    transformers.logging.disable_progress_bar()
    return transformers.AutoModel.from_pretrained(DINOV2_SMALL).eval().to(device)


def prepared(precision: Precision, device: torch.device, frames: list[Frame]) -> Callable:
    """From frames to features, with the threads shared as in scoring."""
    encoder = BackboneEncoder.create(DINOV2, FitContext(FitConfig(precision=precision), WHOLE, []), device)
    if precision == "int8":
        encoder.quantise(frames)
    return encoding(encoder, Executor([encoder], [], WHOLE, device))


def encoding(encoder: Encoder, executor: Executor) -> Callable:
    return partial(executor.map, lambda inputs, _: encoder(inputs), specs=encoder.inputs)


@torch.inference_mode()
def in_batches(work: Callable, inputs: Sequence, size: int) -> None:
    for start in range(0, len(inputs), size):
        work(inputs[start : start + size])


def best_batch_size(work: Callable, inputs: Sequence) -> int:
    sizes = [size for size in (1, 2, 4, 8, 16, 32, 64, 128, 256) if size <= len(inputs)]
    taken = in_turns({size: partial(in_batches, work, inputs, size) for size in sizes}, 2)
    return min(taken, key=taken.get)


def run(arguments: argparse.Namespace) -> dict:
    """Our side also resizes and normalises; the rival is handed tensors."""
    device = choose_device(arguments.device)
    count = 4 if arguments.quick else int(_BATCH * batch_scale(device))
    frames = bench.framed(np.random.default_rng(0).integers(256, size=(count, 256, 256, 3), dtype=np.uint8))
    model, pixels = plain_model(device), torch.randn(count, 3, 224, 224, device=device)
    size = best_batch_size(model, pixels)
    sides = {"transformers": partial(in_batches, model, pixels, size)}
    for precision in get_args(Precision):
        sides[precision] = partial(in_batches, prepared(precision, device, frames), frames, count)
    speeds = {name: count / taken for name, taken in in_turns(sides, 3 if arguments.quick else 7).items()}
    best = max(speeds[precision] for precision in get_args(Precision) if precision != "float32")
    return {"ratio": best / speeds["transformers"], "images_a_second": speeds, "their_batch_size": size}
