"""Data of varying dimension: x = (t, w s, sin t), with t and s normal, and a width w that opens from t = 0 to 1."""

import argparse

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch.distributions import Normal

from oodflow.flows.pcf.contours import Contours
from oodflow.flows.pcf.training import ALPHA
from parts.pcf import small_flows

_NOISE = 0.02
_ALONG, _ACROSS = Normal(0, 1.5), Normal(0, 0.7)
_JUNCTION = 0.5
_TEST_POINTS = 5000


def run(arguments: argparse.Namespace) -> dict:
    flow = small_flows.fitted(_draw(small_flows.POINTS, seed=0)[0], ALPHA, arguments.quick, _NOISE)
    points, true_rank, true_density = _draw(_TEST_POINTS, seed=1)
    contours = Contours.through(flow, points)
    rank, density = contours.rank(_NOISE), contours.manifold_log_density(_NOISE)
    _plot(points, true_density, density, rank).savefig(arguments.pictures / "rank.png", dpi=90)
    regions = {"curve": points[:, 0] < -_JUNCTION, "surface": points[:, 0] > _JUNCTION}
    return {
        name: {
            "rank_right": float((rank == true_rank)[rows].float().mean()),
            "log_density_error": float((density - true_density)[rows].abs().mean()),
            "log_density_correlation": np.corrcoef(density[rows], true_density[rows])[0, 1],
        }
        for name, rows in (regions | {"both": regions["curve"] | regions["surface"]}).items()
    }


def _draw(count: int, seed: int) -> tuple[Tensor, Tensor, Tensor]:
    """Points, their rank, and their log-density for each unit of length or area."""
    torch.manual_seed(seed)
    along, across = _ALONG.sample((count,)), _ACROSS.sample((count,))
    width, on_surface = along.clamp(0, 1), along > 0
    density = _ALONG.log_prob(along) - along.cos().square().log1p() / 2
    density += torch.where(on_surface, _ACROSS.log_prob(across) - width.log(), 0)
    return torch.stack([along, width * across, along.sin()], 1), 1 + on_surface, density


def _plot(points: Tensor, true_density: Tensor, density: Tensor, rank: Tensor) -> Figure:
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    panels = {"true log-density": (true_density, -6, 0), "learned": (density, -6, 0), "local rank": (rank, 1, 3)}
    for axes, (title, (values, low, high)) in zip(
        figure.subplots(1, 3, subplot_kw={"projection": "3d"}), panels.items(), strict=True
    ):
        drawn = axes.scatter(*points.T, c=values, s=3, vmin=low, vmax=high, depthshade=False, linewidths=0)
        figure.colorbar(drawn, shrink=0.7, pad=0.1, ticks=range(low, high + 1))
        axes.set(title=title, zticks=[-1, 0, 1])
    return figure
