"""Figures of merit for scores that rise with strangeness."""

import math

import numpy as np
from scipy.special import expit, logit
from scipy.stats import rankdata

from oodflow.evaluation.rates import share_interval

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
    false_share, true_share = roc_curve(normal, strange)
    false_count = false_share[1:] * len(normal)
    true_count = true_share[1:] * len(strange)
    return float(np.diff(true_share) @ (true_count / (true_count + false_count)))


def roc_curve(normal: np.ndarray, strange: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shares of normal and of strange images that are flagged, as the threshold falls past each score."""
    thresholds = np.append(np.unique(np.concatenate([normal, strange])), np.inf)[::-1]
    false_share = 1 - np.searchsorted(np.sort(normal), thresholds) / len(normal)
    true_share = 1 - np.searchsorted(np.sort(strange), thresholds) / len(strange)
    return false_share, true_share


def fpr_at_95_tpr(normal: np.ndarray, strange: np.ndarray) -> float:
    threshold = np.sort(strange)[::-1][math.ceil(0.95 * len(strange)) - 1]
    return float((normal >= threshold).mean())
