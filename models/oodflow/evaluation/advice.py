"""The next step most likely to help a detector pass its acceptance test."""

import math
from dataclasses import dataclass, field

import numpy as np

from oodflow.evaluation.acceptance import Acceptance, Decisions, Targets
from oodflow.scoring.conformal import calibration_needed

_WORTHWHILE_ZOOM = 1.4
_ENOUGH_EXAMPLES = 10


@dataclass(frozen=True)
class Setup:
    """What the advice needs to know of the detector."""

    name: str
    alpha: float
    smallest_alpha: float
    resolution: int | None = None
    camera_resolution: int = 0
    """The long side of the region that it looks at, in the camera's pixels."""
    taught: dict[str, int] = field(default_factory=dict)
    """How many examples it was taught of each kind in the test."""
    promises_alpha: bool = True
    """False if a threshold of the user's own decides."""


def next_step(found: Acceptance, normal: Decisions, defects: Decisions, targets: Targets, setup: Setup) -> str | None:
    """One step in plain words, the cheapest first. None if the targets are met, or there are none."""
    if found.outcome == "too_few":
        return _more_test_images(found)
    if found.outcome != "not_met":
        return None
    return (
        _other_alpha(found, setup)
        or _more_good_images(found, targets, setup)
        or _own_threshold(normal, defects, targets, setup)
        or _better_separation(found, setup)
    )


def _more_test_images(found: Acceptance) -> str:
    wanted = []
    for requirement, what in ((found.max_false_alarms, "normal images"), (found.min_catch, "defects")):
        if requirement is None or requirement.outcome != "too_few":
            continue
        if requirement.more_images is None:
            return (
                f"No number of {what} can prove a rate that lies on its target. "
                "Agree on a target with some room, or improve the detector."
            )
        wanted.append(f"{requirement.more_images:,} more {what}")
    return f"Test again with about {' and '.join(wanted)}. If the measured rates hold, that proves the targets."


def _other_alpha(found: Acceptance, setup: Setup) -> str | None:
    passing = [point.alpha for point in found.tradeoff if point.meets_targets]
    if not passing:
        return None
    alpha = min(passing, key=lambda each: abs(math.log(each / setup.alpha)))
    return (
        f"At alpha {alpha:g} these images meet the targets. "
        f"Run 'oodflow teach {setup.name} --alpha {alpha:g}', and test again on other images."
    )


def _more_good_images(found: Acceptance, targets: Targets, setup: Setup) -> str | None:
    if not (setup.promises_alpha and found.max_false_alarms and found.max_false_alarms.outcome == "not_met"):
        return None
    if found.false_alarms.interval[0] > setup.alpha:
        return (
            f"It flags more normal images than alpha {setup.alpha:g} promises, so they differ from those of the fit. "
            "Fit again with more good images, taken on several days and from several batches."
        )
    if targets.max_false_alarms and targets.max_false_alarms < setup.smallest_alpha:
        return (
            f"It has too few good images for an alpha below {setup.smallest_alpha:g}. "
            f"Fit again with at least {calibration_needed(targets.max_false_alarms):,} good images."
        )
    return None


def _own_threshold(normal: Decisions, defects: Decisions, targets: Targets, setup: Setup) -> str | None:
    """Tries the middle of each gap between two scores, and takes the middle one of those that pass."""
    scores = np.unique(np.concatenate([normal.scores, defects.scores]))
    thresholds = ((scores[1:] + scores[:-1]) / 2).round(2)
    shares = zip(thresholds, _above(normal.scores, thresholds), _above(defects.scores, thresholds), strict=True)
    passing = [threshold for threshold, false_alarms, caught in shares if targets.allow(false_alarms, caught)]
    if not passing:
        return None
    if targets.min_catch is None:
        threshold = passing[0]
    elif targets.max_false_alarms is None:
        threshold = passing[-1]
    else:
        threshold = passing[len(passing) // 2]
    return (
        f"With a threshold of {threshold:g} on the score, these images meet the targets. "
        f"Run 'oodflow teach {setup.name} --threshold {threshold:g}', and test again on other images."
    )


def _above(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The share of the scores that lie above each threshold."""
    return (len(scores) - np.searchsorted(np.sort(scores), thresholds, side="right")) / len(scores)


def _better_separation(found: Acceptance, setup: Setup) -> str:
    """No threshold passes, so defects must score higher. Teaching gains the most, and then resolution."""
    for rate in found.kinds:
        missed = rate.caught.count - rate.caught.flagged
        if missed and setup.taught.get(rate.kind, 0) < _ENOUGH_EXAMPLES:
            return (
                f"It misses {missed} of {rate.caught.count} in '{rate.kind}'. Teach it {_ENOUGH_EXAMPLES} or more "
                f"other examples of that kind with 'oodflow teach {setup.name} --defect FOLDER'."
            )
    if setup.resolution and setup.camera_resolution >= _WORTHWHILE_ZOOM * setup.resolution:
        resolution = min(2 * setup.resolution, setup.camera_resolution)
        return (
            f"It searches {setup.camera_resolution} pixels at a resolution of {setup.resolution}, which hides small "
            f"defects. Fit again with '--resolution {resolution}', or with a '--roi' around where defects occur."
        )
    return "Fit again with more good images, and teach it more examples of the defects that it misses."
