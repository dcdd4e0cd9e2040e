"""Whether a lesson made a detector better, judged on defects that it was not trained on, at equal alpha."""

import numpy as np
import torch

from oodflow.encoders.base import unit
from oodflow.fitting.summary import HeldOutCheck
from oodflow.scoring.defects import signature
from oodflow.scoring.feedback import Examples, Feedback
from oodflow.signals.patch_search import HOT_PATCHES

_LEAST_LOSS = 0.005
"""Of AUROC. A smaller fall is noise."""
_LOOKALIKE = 0.9


def with_lookalikes(p_values: np.ndarray, feedback: Feedback, fine: Examples, fine_p_values: np.ndarray) -> np.ndarray:
    """The known defects' p-values, where each that looks just like a fine image is taken to pass as that one does.

    A detector keeps no picture of its defects, so their patches cannot be searched again after a lesson.
    """
    if HOT_PATCHES not in fine.descriptors:
        return p_values
    normal, defects, taught = (_signatures(each) for each in (feedback.normal, feedback.defects, fine))
    likeness = unit(defects - normal.mean(0)) @ unit(taught - normal.mean(0)).T
    return np.maximum(p_values, np.where(likeness.numpy() > _LOOKALIKE, fine_p_values, 0).max(1))


def _signatures(examples: Examples) -> torch.Tensor:
    return signature({key: torch.tensor(each) for key, each in examples.descriptors.items()}, torch.zeros(0))


def held_out_check(before: np.ndarray, after: np.ndarray, alpha: float) -> HeldOutCheck:
    """From the p-values of the same defects. One less their mean is the AUROC against the calibration images."""
    return HeldOutCheck(
        defects=len(after),
        alpha=alpha,
        caught_before=int((before <= alpha).sum()),
        caught_after=int((after <= alpha).sum()),
        auroc_before=1 - before.mean(),
        auroc_after=1 - after.mean(),
    )


def objection(check: HeldOutCheck | None, catch: float | None, alpha: float, max_false_alarms: float) -> str | None:
    """Why the new version should not become current, if there is a reason."""
    if catch and alpha > max_false_alarms:
        return (
            f"To catch {catch:.0%} of the known defects it would flag {alpha:.1%} of good images, "
            f"and {max_false_alarms:.1%} is the most that is allowed."
        )
    if check and check.auroc_after < check.auroc_before - _LEAST_LOSS:
        return (
            f"It ranks known defects worse than before: their AUROC falls from {check.auroc_before:.3f} "
            f"to {check.auroc_after:.3f}."
        )
    if check and check.caught_after < check.caught_before and check.auroc_after <= check.auroc_before:
        return f"It catches fewer of the known defects than before: {check.caught_after} for {check.caught_before}."
    return None
