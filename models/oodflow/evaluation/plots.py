"""The report's charts, each as a `data:` URL."""

import base64
import io
import warnings

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import betabinom
from sklearn.metrics import roc_curve

from oodflow.evaluation.evaluation import ScoredSet


def histograms(sets: list[ScoredSet], columns: list[np.ndarray], label: str, threshold: float | None = None) -> str:
    """With a threshold these are scores, which span decades, so the axis is logarithmic."""
    axes = _axes(label, "share of the set")
    everything = np.concatenate([np.quantile(column, [0.01, 0.99]) for column in columns])
    low, high = everything.min(), max(everything.max(), everything.min() + 1e-6)
    bins = min(50, 5 + 2 * int(np.sqrt(min(map(len, columns)))))
    edges = np.linspace(low, high, bins)
    if threshold is not None:
        edges = np.geomspace(max(low, 0.05), max(high, 2 * threshold, 1), bins)
        axes.set_xscale("log")
        axes.axvline(threshold, color="0.2", linestyle="--", linewidth=1, label="flagged to the right")
    for scored, column in zip(sets, columns, strict=True):
        shares = np.histogram(column.clip(edges[0], edges[-1]), edges)[0] / len(column)
        axes.stairs(shares, edges, fill=True, alpha=0.55, label=_legend(scored))
    return _url(axes)


def roc_curves(normal: ScoredSet, strange: list[ScoredSet]) -> str:
    axes = _axes("share of normal images flagged", "share of strange images flagged")
    axes.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    for number, each in enumerate(strange, 1):
        labels = np.repeat([0, 1], [len(normal.scores), len(each.scores)])
        false, true, _ = roc_curve(labels, np.concatenate([normal.scores, each.scores]))
        axes.plot(false, true, color=f"C{number}", label=_legend(each))
    return _url(axes)


def calibration(normal: ScoredSet, calibration_count: int) -> str:
    axes, count = _axes("alpha", "share of normal images flagged"), len(normal.scores)
    ranks = np.unique(np.geomspace(1, calibration_count, 60).astype(int))
    alphas = ranks / (calibration_count + 1)
    low, high = betabinom.interval(0.95, count, ranks, calibration_count + 1 - ranks)
    floor = min(alphas[0], 1 / count) / 2
    axes.fill_between(
        alphas, np.maximum(low / count, floor), high / count, color="0.88", label="95% of honest detectors"
    )
    axes.plot(alphas, alphas, color="0.6", linestyle=":")
    axes.plot(alphas, np.maximum((normal.p_values[:, None] <= alphas).mean(0), floor), label="this detector")
    axes.set(xscale="log", yscale="log")
    return _url(axes)


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(5, 3.5), layout="constrained").subplots()
    axes.set(xlabel=_literal(x_label), ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _legend(scored: ScoredSet) -> str:
    """Matplotlib hides a label that starts with an underscore, hence the space."""
    return " " + _literal(scored.name if len(scored.name) <= 32 else "…" + scored.name[-31:])


def _literal(text: str) -> str:
    return text.replace("$", r"\$")


def _url(axes: Axes) -> str:
    axes.legend(frameon=False, fontsize="small")
    buffer = io.BytesIO()
    # Text stays text, which the browser draws in any script, whatever glyphs matplotlib's own font lacks.
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        axes.figure.savefig(buffer, format="svg")  # type: ignore[union-attr]
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
