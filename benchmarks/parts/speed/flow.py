"""The demo's likelihood beside the usual way to get one from the same field."""

import argparse
import copy
from functools import partial

import torch
from torch import Tensor, nn
from torchdiffeq import odeint

from oodflow import Store
from oodflow.flows import likelihood
from oodflow.flows.paper.hutchinson import Dynamics
from oodflow.flows.whitening import standard_normal_log_density
from oodflow.runtimes.training import Stage
from parts import bench
from parts.speed.timing import in_turns

_BATCH = 256


@torch.no_grad()
def run(arguments: argparse.Namespace) -> dict:
    space = Store(arguments.cache / "store").load("demo", device=arguments.device).space()
    density = space.density
    features = space.embeddings(bench.framed(bench.fashion_test(arguments, _BATCH)), Stage())
    torch.manual_seed(0)
    probe, calls = 2 * torch.randint_like(features, 2) - 1, []

    def by_dopri5(field: nn.Module) -> Tensor:
        start = density.whitening(features), features.new_zeros(_BATCH)
        angles = features.new_tensor([likelihood.DATA_ANGLE, 0])
        noise, change = odeint(Dynamics(field, probe), start, angles, method="dopri5", rtol=1e-5, atol=1e-5)
        return standard_normal_log_density(noise[-1]) + change[-1] + density.whitening.log_determinant

    # The rival gets the faster of torch's own products and ours.
    field, plain = (copy.deepcopy(density.field).requires_grad_(False) for _ in range(2))
    for layer in (plain.first, plain.second, plain.last):
        layer.__class__ = nn.Linear
    sides = {"ours": partial(density.log_density, features), "onednn": partial(by_dopri5, field)}
    taken = in_turns(sides | {"plain": partial(by_dopri5, plain)}, 3 if arguments.quick else 15)
    theirs = min(taken["onednn"], taken["plain"])

    exact = likelihood.log_likelihood(field, density.whitening(features), 64) + density.whitening.log_determinant
    field.register_forward_hook(lambda *_: calls.append(1))
    ours_error, their_error = (float((work() - exact).abs().mean()) for work in sides.values())
    return {
        "ratio": theirs / taken["ours"],
        "ours": {"a_second": _BATCH / taken["ours"], "error_nats": ours_error, "evaluations": density.evaluations},
        "dopri5": {"a_second": _BATCH / theirs, "error_nats": their_error, "evaluations": len(calls)},
        "spread_nats": float(exact.std()),
    }
