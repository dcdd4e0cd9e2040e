"""How near the matrix-bound stages come to the best product that this machine can do."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch.utils.flop_counter import FlopCounterMode

from oodflow import Detector, Store
from oodflow.flows.cfm import CfmDensity
from oodflow.flows.paper.hutchinson import Dynamics
from oodflow.flows.paper.networks import new_field
from oodflow.flows.paper.straight_path import Hyperparameters
from oodflow.inputs.decode import decode
from oodflow.inputs.frames import Frame
from oodflow.runtimes import reduced
from oodflow.runtimes.arithmetic import exact_arithmetic
from oodflow.runtimes.batching import stacked
from oodflow.scoring.executor import Executor
from oodflow.signals.bank import MemoryBank
from oodflow.signals.patch_search import PatchSearch
from parts import bench
from parts.speed import backbone, photographs
from parts.speed.timing import in_turns

_PEAK_SHAPES = ((1024, 512, 1024), (2048, 2048, 2048))
_U_NET_BATCH = 8
_SMALL_IMAGES = 256

Work = tuple[Callable, Sequence, int]
"""A stage, the images or features that it is given, and its operations for each of them."""


def run(arguments: argparse.Namespace) -> dict:
    default, int8 = (photographs.detector(arguments, photographs.FULL_HD, kind) for kind in ("default", "int8"))
    files = photographs.fresh(arguments.cache, photographs.FULL_HD)[: default.executor.batch_size]
    frames = [decode(file.read_bytes(), view=default.view) for file in files]
    with torch.no_grad(), exact_arithmetic(default.executor.device):
        return _timed(arguments, _photograph_stages(default, int8, frames), default.executor.device)


def _photograph_stages(default: Detector, int8: Detector, frames: list[Frame]) -> dict[str, Work]:
    executor = default.executor
    (search,) = (signal for signal in default.network.scorers.values() if isinstance(signal, PatchSearch))
    work = {}
    for space, bank in zip(search.config.spaces, search.banks, strict=True):
        encoder = default.network.spaces[space]
        inputs = stacked(frames, encoder.inputs, executor.device)
        patches = encoder(inputs).patches.flatten(1, 2)
        cells, depth = patches.shape[1:]
        if space == "dinov2":
            flops = _transformer_flops(cells, depth // len(encoder.config.detail.blocks), len(encoder.backbone.blocks))
        else:
            flops = _flops(encoder.backbone, inputs[encoder.picture][:1])
        for label, detector in ((space, default), (f"{space} in int8", int8)):
            work[label] = (backbone.encoding(detector.network.spaces[space], detector.executor), frames, flops)
        searched = 2 * cells * (bank.config.components or depth) * (len(bank.patches) + depth)
        work[f"{space}'s bank"] = (partial(_search, executor, bank), patches, searched)
    return work


def _timed(arguments: argparse.Namespace, work: dict[str, Work], device: torch.device) -> dict:
    demo = Store(arguments.cache / "store").load("demo", device=arguments.device).space()
    autoencoder = demo.encoder.autoencoder
    thumbnails = demo.encoder.thumbnails(bench.framed(bench.fashion_test(arguments, _SMALL_IMAGES)))
    codes = autoencoder.encode(thumbnails)
    work["flow"] = (demo.density.log_density, codes, _flow_flops(demo.density))
    work["autoencoder"] = (autoencoder, thumbnails, _flops(autoencoder, thumbnails[:1]))
    u_net = new_field([1, 16, 16], Hyperparameters.of("pixel-ae").width)
    dynamics = Dynamics(u_net.to(device).requires_grad_(False), torch.ones_like(codes[0]))
    peaks = {}
    for rows, inner, columns in _PEAK_SHAPES:
        inputs, weight = torch.randn(rows, inner, device=device), torch.randn(columns, inner, device=device)
        peaks[f"torch {rows}"] = (partial(torch.matmul, other=weight.T), inputs, 2 * weight.numel())
        peaks[f"packed {rows}"] = (reduced.product(weight, None, "float32"), inputs, 2 * weight.numel())
    sides = {name: partial(function, inputs) for name, (function, inputs, _) in (work | peaks).items()}
    taken = in_turns(sides | {"u-net": partial(dynamics, codes.new_tensor(0.5), (codes[:_U_NET_BATCH], None))}, 5)
    rates = {name: flops * len(inputs) / taken[name] / 1e9 for name, (_, inputs, flops) in (work | peaks).items()}
    peak = max(rates[name] for name in peaks)
    return {
        "peak_gflops": peak,
        "share_of_peak": {name: rates[name] / peak for name in work},
        "ms_an_image": {name: 1000 * taken[name] / len(inputs) for name, (_, inputs, _) in work.items()},
        "u_net_ms_an_evaluation": 1000 * taken["u-net"] / _U_NET_BATCH,
        "u_net_weights": sum(parameter.numel() for parameter in u_net.parameters()),
    }


def _search(executor: Executor, bank: MemoryBank, patches: torch.Tensor) -> None:
    executor.share(lambda rows: bank(patches[rows].flatten(0, 1), None, executor.search_rows), [*range(len(patches))])


def _transformer_flops(tokens: int, width: int, blocks: int) -> int:
    """Each block has dense layers of 12 x width x width weights in all, and attention's two products."""
    return 2 * blocks * tokens * width * (12 * width + 2 * tokens)


def _flow_flops(density: CfmDensity) -> int:
    """The whitening, three layers an evaluation, and the coupling at every second one."""
    hidden, width = density.field.first.weight.shape
    return 2 * width**2 + density.evaluations * (4 * width * hidden + 3 * hidden**2)


def _flops(function: Callable, one_image: torch.Tensor) -> int:
    """One row goes through torch's own products, which the counter knows."""
    with FlopCounterMode(display=False) as counter:
        function(one_image)
    return counter.get_total_flops()
