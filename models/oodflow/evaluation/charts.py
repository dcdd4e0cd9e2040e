"""Drawing named sets of numbers. A name is the user's text, and is never read as markup."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_SCORE_TICKS = (-10, -3, -1, 0, 1, 3, 10, 30, 100, 300, 1000)


def new_axes() -> Axes:
    axes = Figure(figsize=(5, 3.5), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def histograms(axes: Axes, sets: list[tuple[str, np.ndarray]], label: str, threshold: float | None = None) -> Axes:
    """With a threshold these are scores, which span decades, so the axis is logarithmic away from zero."""
    everything = np.concatenate([np.quantile(column, [0.01, 0.99]) for _, column in sets])
    low = everything.min()
    high = max(everything.max(), low + 1e-6)
    bins = min(50, 5 + 2 * int(np.sqrt(min(len(column) for _, column in sets))))
    edges = np.linspace(low, high, bins)
    axes.locator_params(axis="x", nbins=4)  # likelihoods make long labels
    if threshold is not None:
        edges = np.sinh(np.linspace(np.arcsinh(min(low, threshold)), np.arcsinh(max(high, threshold + 1)), bins))
        axes.set_xscale("asinh")
        ticks = [tick for tick in _SCORE_TICKS if edges[0] <= tick <= edges[-1]]
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.minorticks_off()
        axes.axvline(threshold, color="0.2", linestyle="--", linewidth=1, label="flagged to the right")
    for name, column in sets:
        shares = np.histogram(column.clip(edges[0], edges[-1]), edges)[0] / len(column)
        axes.stairs(shares, edges, fill=True, alpha=0.55, label=legend_entry(name))
    return labelled(axes, label, "share of the set")


def scatter(axes: Axes, sets: dict[str, np.ndarray], label: str) -> Axes:
    """Each set is N x 2."""
    for name, points in sets.items():
        axes.scatter(points[:, 0], points[:, 1], s=5, alpha=0.6, linewidths=0, label=legend_entry(name))
    return labelled(axes, f"{label} 1", f"{label} 2")


def labelled(axes: Axes, x_label: str, y_label: str) -> Axes:
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.legend(frameon=False, fontsize="small")
    return axes


def legend_entry(name: str) -> str:
    """Matplotlib hides a label that starts with an underscore, hence the space."""
    return " " + (name if len(name) <= 32 else "…" + name[-31:]).replace("$", r"\$")
