"""Figures of merit for scores that rise with strangeness."""

import math

import numpy as np
from scipy.special import expit, logit
from scipy.stats import beta, rankdata
from sklearn.metrics import average_precision_score

_Z_95 = 1.96


def auroc(normal: np.ndarray, strange: np.ndarray) -> tuple[float, tuple[float, float]]:
    """The area under the ROC curve, and DeLong's 95% interval for it, taken on the logit scale."""
    ranks = rankdata(np.concatenate([normal, strange]))
    beaten = (ranks[len(normal) :] - rankdata(strange)) / len(normal)
    beating = (ranks[: len(normal)] - rankdata(normal)) / len(strange)
    area = float(beaten.mean())
    variance = sum(share.var(ddof=1) / len(share) for share in (beaten, beating) if len(share) > 1)
    if variance == 0 or area in (0, 1):
        # DeLong's interval would have no width. This one treats the smaller set as that many independent pairs.
        pairs = min(len(normal), len(strange))
        return area, share_interval(area * pairs, pairs)
    reach = _Z_95 * math.sqrt(variance) / (area * (1 - area))
    return area, (float(expit(logit(area) - reach)), float(expit(logit(area) + reach)))


def aupr(normal: np.ndarray, strange: np.ndarray) -> float:
    """Average precision, with the strange images as positives."""
    labels = np.repeat([0, 1], [len(normal), len(strange)])
    return float(average_precision_score(labels, np.concatenate([normal, strange])))


def fpr_at_95_tpr(normal: np.ndarray, strange: np.ndarray) -> float:
    threshold = np.sort(strange)[::-1][math.ceil(0.95 * len(strange)) - 1]
    return float((normal >= threshold).mean())


def share_interval(hits: float, count: int) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval."""
    low = float(beta.ppf(0.025, hits, count - hits + 1)) if hits > 0 else 0.0
    high = float(beta.ppf(0.975, hits + 1, count - hits)) if hits < count else 1.0
    return low, high
