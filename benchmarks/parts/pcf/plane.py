"""The slides' table: each flow's mean log-density and mutual information, on fresh points."""

import argparse

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from oodflow.flows.pcf.contours import Contours
from oodflow.flows.pcf.flow import Flow
from oodflow.flows.pcf.training import ALPHA
from parts import bench
from parts.pcf import small_flows
from parts.pcf.plane_sets import SETS

_ALPHAS = {"pcf": ALPHA, "nf": 0.0}
_TEST_POINTS = 20_000


def run(arguments: argparse.Namespace) -> dict:
    names, table = arguments.set or (["caret"] if arguments.quick else list(SETS)), {}
    figure = Figure(figsize=(1.9 * len(names), 4), layout="constrained")
    for name, column in zip(names, figure.subplots(2, len(names), squeeze=False).T, strict=True):
        points, fresh = SETS[name].draw(small_flows.POINTS, seed=0), SETS[name].draw(_TEST_POINTS, seed=1)
        table[name] = {}
        for (kind, alpha), axes in zip(_ALPHAS.items(), column, strict=True):
            flow = small_flows.fitted(points, alpha, arguments.quick).requires_grad_(False)
            table[name][kind] = {
                "log_p": float(flow.log_density(fresh).mean()),
                "pmi": float(Contours.through(flow, fresh).mutual_information().mean()),
            }
            _draw(axes, flow, fresh)
            axes.set_title(f"{name}, {'PCF' if alpha else 'plain'}", fontsize="medium")
        bench.say(name, table[name] | {"slides": SETS[name].slides_log_p})
    figure.savefig(arguments.pictures / "contours.png", dpi=100)
    return table


def _draw(axes: Axes, flow: Flow, points: Tensor) -> None:
    """The image of a square grid of latents, one colour for each latent."""
    grid = torch.stack(torch.meshgrid(torch.linspace(-2.2, 2.2, 13), torch.linspace(-2.4, 2.4, 600), indexing="ij"), -1)
    axes.scatter(*points[:3000].T, s=1, color="0.75", linewidths=0)
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim(), aspect="equal")
    for latents, colour in ((grid, "tab:blue"), (grid.flip(-1), "tab:red")):
        lines = flow.decode(latents.flatten(0, 1)).unflatten(0, grid.shape[:2])
        axes.plot(lines[..., 0].T, lines[..., 1].T, color=colour, linewidth=0.5)
    axes.set_axis_off()
