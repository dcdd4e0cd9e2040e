"""Conformal p-values, and what a calibration set of a given size can promise."""

import math

import numpy as np
import scipy

from oodflow.errors import InputError

USUAL_ALPHA = 0.01
TIE = 1e-4
"""Scores this close count as equal, so that rounding cannot carry a calibration image's twin across it."""
_MOST_CAPPED = 2
_LEAST_TO_CAP = 30
_TAIL_SHARES = (0.1, 0.3)
_TAIL_FROM = 100
"""The tail is measured between the tenth and the thirtieth highest of 100 scores or more."""
_TAIL_SCALE = 0.9
"""A score is a sum of compressed terms, so its tail falls a little faster than an exponential one."""
_STRAY = 2
"""A score this many of the tail's scales beyond the cap is no sign of a long tail, and raises no threshold."""
_ROUNDING = 1e-9
_CROSSED_WORTH = 0.6
_FORGOTTEN = 0.05


def p_values(scores: np.ndarray, sorted_calibration: np.ndarray) -> np.ndarray:
    """(1 + the calibration scores at least as high) / (1 + n)."""
    count = len(sorted_calibration)
    return (1 + count - np.searchsorted(sorted_calibration, scores, side="left")) / (1 + count)


def threshold(sorted_calibration: np.ndarray, alpha: float) -> float:
    """Scores above this have a p-value of at most alpha."""
    return float(sorted_calibration[-flagged_ranks(alpha, len(sorted_calibration))]) + TIE


def capped(scores: np.ndarray) -> np.ndarray:
    """Calibration scores, with up to two that lie beyond the others brought down to where the highest belongs.

    With 100 images, alpha 0.01 means "beyond the highest", so one odd image would blunt the detector. The cap continues
    the bulk of the scores by an exponential tail. If such images really are normal, they are flagged.
    """
    count = len(scores)
    if count < _LEAST_TO_CAP:
        return scores
    outer, inner = (min(share, share * _TAIL_FROM / count) for share in _TAIL_SHARES)
    low, high = np.quantile(scores, [1 - inner, 1 - outer])
    scale = _TAIL_SCALE * (high - low) / math.log(inner / outer)
    cap = high + scale * math.log(outer * (count + 1))
    ordered = np.sort(scores)
    plausible = ordered[ordered <= cap + _STRAY * scale]
    if len(plausible) < count:
        cap = min(cap, plausible[-1])
    most = min(_MOST_CAPPED, count // _LEAST_TO_CAP)
    return np.minimum(scores, max(cap, ordered[-1 - most]))


def default_alpha(chosen: float | None, count: int) -> float:
    return max(chosen or USUAL_ALPHA, smallest_alpha(count))


def smallest_alpha(count: int) -> float:
    """The floor of the p-value, rounded up to three figures so that it can be typed back."""
    scale = 10 ** (2 + math.ceil(math.log10(count + 1)))
    return -(-scale // (count + 1)) / scale


def calibration_needed(alpha: float) -> int:
    return math.ceil(1 / max(alpha, 1e-15) - 1 - _ROUNDING)


def check_alpha(alpha: float, count: int) -> float:
    if not 0 < alpha < 1:
        raise InputError(f"alpha is a false-alarm rate, and must lie between 0 and 1, not {alpha:g}")
    if alpha < 1 / (count + 1):
        raise InputError(
            f"alpha {alpha:g} needs {calibration_needed(alpha)} calibration images, and there are {count}: "
            f"use alpha {smallest_alpha(count):g} or more, or run oodflow calibrate on more normal images"
        )
    return alpha


def flagged_ranks(alpha: float, count: int) -> int:
    """Of the n + 1 places that a new score can take among the calibration scores, how many are flagged."""
    return min(count, math.floor(alpha * (count + 1) + _ROUNDING))  # the last has a p-value of 1


def false_alarm_interval(
    alpha: float, count: int, crossed: bool = False, independent: int | None = None, capped_count: int = 0
) -> tuple[float, float]:
    """The central 95% of the Beta law that one detector's true false-alarm rate follows.

    Images that took turns were scored by other models than the one kept, so each counts for less. Frames that are worth
    only so many `independent` ones leave more of what is normal unseen, which raises the rate. So may capped scores,
    since images like those are flagged.
    """
    rank = flagged_ranks(alpha, count)
    worth = _CROSSED_WORTH if crossed else 1
    share = (independent or count) / count
    low = scipy.special.betaincinv(worth * share * rank, worth * share * (count + 1 - rank), 0.025)
    rank = max(rank, capped_count + 1)
    high = scipy.special.betaincinv(worth * (1 + share * (rank - 1)), worth * share * (count + 1 - rank), 0.975)
    return float(low), float(high)


def independent_count(in_order: np.ndarray) -> int:
    """Effective sample size: the count divided by the autocorrelation time of the ranks."""
    ranks = in_order.argsort().argsort() - (len(in_order) - 1) / 2
    alike = np.correlate(ranks, ranks, "full")[len(ranks) :] / (ranks @ ranks)
    return max(1, round(len(ranks) / (1 + 2 * alike[: np.argmax(alike < _FORGOTTEN)].sum())))
