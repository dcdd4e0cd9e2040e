"""One call of `teach`: the new state of the detector, its new default alpha, and the report."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oodflow.config import ThresholdTarget
from oodflow.fitting import judging, teaching
from oodflow.fitting.summary import Counted, Lesson
from oodflow.fitting.teaching import Correction, DetectorState
from oodflow.inputs.frames import Frame
from oodflow.progress import Progress
from oodflow.scoring.executor import Executor, examples_of

_USUAL_MAX_FALSE_ALARMS = 0.1
_CountFlagged = Callable[[list[Frame]], int]


class Decision(NamedTuple):
    """How a version turns scores into verdicts."""

    alpha: float
    threshold: float | None
    min_size: int | None


def give(
    before: DetectorState,
    decision: Decision,
    executor: Executor,
    fine: list[Correction],
    defects: list[Correction],
    target: ThresholdTarget,
    progress: Progress,
) -> tuple[DetectorState, Lesson]:
    teaching.check(before, fine, defects, target)
    frames = [each.frame for each in fine + defects]
    old = executor.read(before.network, frames, describe=not defects, progress=progress)
    learns = fine or defects or target.catch
    after = teaching.teach(before, executor, fine, defects, progress) if learns else before
    new = executor.read(after.network, frames, progress=progress)

    held_out = after.held_out_p_values
    alpha = target.alpha or decision.alpha
    if target.catch and held_out is not None:
        alpha = teaching.catching_alpha(target.catch, held_out)
    threshold = None if target.alpha or target.catch else decision.threshold
    threshold = threshold if target.threshold is None else target.threshold
    min_size = decision.min_size if target.min_size is None else target.min_size or None

    check = None
    if defects and held_out is not None:
        earlier = np.array([reading.p_value for reading in old[len(fine) :]])
        check = judging.held_out_check(earlier, held_out[-len(defects) :], alpha)
    elif fine and held_out is not None:
        passing = np.array([reading.p_value for reading in new])
        held_out = judging.with_lookalikes(held_out, after.feedback, examples_of(old), passing)
        check = judging.held_out_check(teaching.held_out_before(before, after, executor), held_out, alpha)

    flagged_before = [_flags(each.score, each.p_value, decision) for each in old]
    flagged_after = [_flags(each.score, each.p_value, Decision(alpha, threshold, min_size)) for each in new]
    fine_count, defect_count = (
        Counted(
            files=[each.name for each in taught],
            hashes=[each.hash for each in taught],
            flagged_before=sum(flagged_before[rows]),
            flagged_after=sum(flagged_after[rows]),
            p_values_before=[each.p_value for each in old[rows]],
            p_values_after=[each.p_value for each in new[rows]],
        )
        for taught, rows in ((fine, slice(len(fine))), (defects, slice(len(fine), None)))
    )
    return after, Lesson(
        fine=fine_count,
        defect=defect_count,
        alpha_before=decision.alpha,
        alpha=alpha,
        catch=target.catch,
        expected_catch=None if held_out is None else float(np.mean(held_out <= alpha)),
        held_out=check,
        other_day=after.other_day,
        kinds=Counter(each.kind for each in defects if each.kind),
        masks=sum(each.marked is not None for each in defects),
        threshold=threshold,
        min_size=min_size,
        objection=judging.objection(check, target.catch, alpha, target.max_false_alarms or _USUAL_MAX_FALSE_ALARMS),
    )


def recount(
    report: Lesson, before: _CountFlagged, after: _CountFlagged, fine: list[Correction], defects: list[Correction]
) -> None:
    """Count by whole verdicts. Under a least size these depend on boxes, which take a finished detector."""
    for counted, taught in ((report.fine, fine), (report.defect, defects)):
        frames = [each.frame for each in taught]
        counted.flagged_before = before(frames)
        counted.flagged_after = after(frames)


def _flags(score: float, p_value: float, decision: Decision) -> bool:
    """The verdict without a least size."""
    return p_value <= decision.alpha if decision.threshold is None else score > decision.threshold
