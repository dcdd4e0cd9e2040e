"""How near the matrix-bound stages come to the best product that this machine can do."""

import argparse
from collections.abc import Callable
from functools import partial

import torch
from oodflow.spaces.ensemble import Ensemble
from oodflow.spaces.registry import describe
from torch.utils.flop_counter import FlopCounterMode

from oodflow import Store
from oodflow.flows.cfm import CfmDensity
from oodflow.flows.paper.hutchinson import Dynamics
from oodflow.flows.paper.networks import new_field
from oodflow.inputs.decode import decode
from oodflow.runtimes import reduced
from oodflow.runtimes.arithmetic import exact_arithmetic
from oodflow.runtimes.devices import choose_device
from oodflow.signals.bank import Bank
from parts import bench
from parts.speed import backbone, photographs
from parts.speed.timing import in_turns

_PEAK_SHAPES = ((1024, 512, 1024), (2048, 2048, 2048))
_U_NET_BATCH = 8


def run(arguments: argparse.Namespace) -> dict:
    kinds = ("default", "int8")
    return _timed(arguments, *(photographs.detector(arguments, photographs.FULL_HD, kind).ensemble for kind in kinds))


@torch.no_grad()
@exact_arithmetic()
def _timed(arguments: argparse.Namespace, default: Ensemble, int8: Ensemble) -> dict:
    device = choose_device(arguments.device)
    demo = Store(arguments.cache / "store").load("demo", device=arguments.device).ensemble.space()
    dinov2, files = default.space("dinov2"), photographs.fresh(arguments.cache, photographs.FULL_HD)
    frames = [decode(file.read_bytes(), view=default.view) for file in files[: dinov2.encoder.batch_size]]
    autoencoder = demo.encoder.autoencoder
    thumbnails = demo.encoder.thumbnails(bench.framed(bench.fashion_test(arguments, demo.encoder.batch_size)))
    codes, (rows, columns, _) = autoencoder.encode(thumbnails), dinov2.encoder.encode(frames[:1]).grids[0].shape
    countable = backbone.plain_model(device)
    countable.set_attn_implementation("eager")
    u_net = new_field([1, 16, 16], describe("pixel-ae").paper_flow.width)
    dynamics = Dynamics(u_net.to(device).requires_grad_(False), torch.ones_like(codes[0]))

    work = {
        "flow": (demo.density.log_density, codes, _flow_flops(demo.density)),
        "autoencoder": (autoencoder, thumbnails, _flops(autoencoder, thumbnails[:1])),
    }
    network_flops = {
        "dinov2": _flops(countable, torch.zeros(1, 3, 14 * rows, 14 * columns, device=device)),
        "resnet18": _flops(default.space("resnet18").encoder.runtime, frames[0].detail[None]),
    }
    for name, flops in network_flops.items():
        for label, ensemble in ((name, default), (f"{name} in int8", int8)):
            encoder = ensemble.space(name).encoder
            work[label] = (partial(encoder.runtime.share, encoder.encode), frames, flops)
        space = default.space(name)
        grids, layout = space.encoder.encode(frames).grids, space.bank.layout
        searched = 2 * grids[0][..., 0].numel() * layout.components * (layout.size + layout.width)
        work[f"{name}'s bank"] = (partial(space.encoder.runtime.share, partial(_search, space.bank)), grids, searched)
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


def _search(bank: Bank, grids: list[torch.Tensor]) -> None:
    for grid in grids:
        bank.search(grid, torch.ones_like(grid[..., 0], dtype=torch.bool))


def _flow_flops(density: CfmDensity) -> int:
    """The whitening, three layers an evaluation, and the coupling at every second one."""
    hidden, width = density.field.first.weight.shape
    return 2 * width**2 + density.evaluations * (4 * width * hidden + 3 * hidden**2)


def _flops(function: Callable, one_image: torch.Tensor) -> int:
    """One row goes through torch's own products, which the counter knows."""
    with FlopCounterMode(display=False) as counter:
        function(one_image)
    return counter.get_total_flops()
