"""The report's charts, each as a `data:` URL."""

import base64
import io
import warnings

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from scipy.stats import betabinom

from oodflow.evaluation import charts
from oodflow.evaluation.evaluation import ScoredSet
from oodflow.evaluation.metrics import roc_curve


def histograms(sets: list[ScoredSet], columns: list[np.ndarray], label: str, threshold: float | None = None) -> str:
    named = [(scored.name, column) for scored, column in zip(sets, columns, strict=True)]
    return _url(charts.histograms(charts.new_axes(), named, label, threshold))


def roc_curves(normal: ScoredSet, strange: list[ScoredSet]) -> str:
    axes = charts.new_axes()
    axes.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    for number, each in enumerate(strange, 1):
        false, true = roc_curve(normal.scores, each.scores)
        axes.plot(false, true, color=f"C{number}", label=charts.legend_entry(each.name))
    return _url(charts.labelled(axes, "share of normal images flagged", "share of strange images flagged"))


def calibration(normal: ScoredSet, calibration_count: int) -> str:
    axes = charts.new_axes()
    count = len(normal.scores)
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
    return _url(charts.labelled(axes, "alpha", "share of normal images flagged"))


def _url(axes: Axes) -> str:
    buffer = io.BytesIO()
    # Text stays text, which the browser draws in any script, whatever glyphs matplotlib's own font lacks.
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        axes.figure.savefig(buffer, format="svg")  # type: ignore[union-attr]
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
