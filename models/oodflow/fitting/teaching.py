"""Learning from a user's corrections, without the images of the fit."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from oodflow.config import ThresholdTarget
from oodflow.errors import InputError, LimitError
from oodflow.fitting.sample import frame_hash
from oodflow.fitting.summary import Counted, Lesson
from oodflow.inputs.batches import decoded
from oodflow.inputs.data import Data
from oodflow.inputs.frames import Frame
from oodflow.inputs.view import CELL
from oodflow.progress import Progress
from oodflow.runtimes.arithmetic import exact_arithmetic
from oodflow.scoring import conformal
from oodflow.scoring.lessons import Lessons, Shown
from oodflow.scoring.reference import Reference
from oodflow.spaces.ensemble import Ensemble
from oodflow.spaces.space import Space

MOST_IMAGES = 200
"""Of each kind, in one call. More fine images than this are a new normal, which calls for a fit."""
_SHIFTS = ((0, 0), (CELL // 2, CELL // 2), (CELL // 4, 3 * CELL // 4), (3 * CELL // 4, CELL // 4))
"""The next such mark will lie elsewhere on the grid of patches."""


@dataclass(frozen=True)
class DetectorState:
    ensemble: Ensemble
    reference: Reference
    lessons: Lessons
    alpha: float

    def p_values(self, shown: Shown) -> list[float]:
        if not shown:
            return []
        scores = self.reference.fused(self.lessons.judge(shown, self.reference)[1])
        return self.reference.p_values(scores).tolist()

    def flagged(self, shown: Shown) -> int:
        return sum(p_value <= self.alpha for p_value in self.p_values(shown))


def teach(
    before: DetectorState, fine: Data | None, defects: Data | None, aim: ThresholdTarget, progress: Progress
) -> tuple[DetectorState, Lesson]:
    if aim.alpha is not None:
        conformal.check_alpha(aim.alpha, len(before.reference.calibration_scores))
    named = [_frames(before.ensemble, data, what, progress) for data, what in ((fine, "fine"), (defects, "defect"))]
    _check(before, named[0], named[1], aim)
    fine_frames, defect_frames = ([frame for _, frame in each] for each in named)
    was = [_shown(before.ensemble, frames, progress) for frames in (fine_frames, defect_frames)]
    ensemble, now = before.ensemble, was
    if fine_frames and ensemble.searches:
        ensemble = replace(ensemble, spaces=[_amended(space, fine_frames, progress) for space in ensemble.spaces])
        now = [_shown(ensemble, frames, progress) for frames in (fine_frames, defect_frames)]
    lessons = replace(before.lessons, fine=before.lessons.fine + now[0], defects=before.lessons.defects + now[1])
    reference = lessons.applied_to(before.reference)
    held_out = lessons.held_out_p_values(reference) if defect_frames or aim.catch else np.zeros(0)
    alpha = _catching(aim.catch, held_out) if aim.catch else aim.alpha or before.alpha
    after = DetectorState(ensemble, reference, lessons, alpha)
    fine_count, defect_count = (
        Counted(
            files=[name for name, _ in names],
            hashes=[frame_hash(frame) for _, frame in names],
            flagged_before=before.flagged(old),
            flagged_after=after.flagged(new),
            p_values_before=before.p_values(old),
            p_values_after=after.p_values(new),
        )
        for names, old, new in zip(named, was, now, strict=True)
    )
    return after, Lesson(
        fine=fine_count,
        defect=defect_count,
        alpha_before=before.alpha,
        alpha=alpha,
        catch=aim.catch,
        expected_catch=float(np.mean(held_out <= alpha)) if len(held_out) else None,
    )


def _frames(ensemble: Ensemble, data: Data | None, what: str, progress: Progress) -> list[tuple[str, Frame]]:
    """A correction that is only partly understood would mislead, so one unreadable file stops it."""
    frames: list[tuple[str, Frame]] = []
    for batch in decoded(data, ensemble.view, 1, 1, False, progress) if data is not None else ():
        for (name, _), frame in batch:
            if isinstance(frame, InputError):
                raise type(frame)(f"{name}: {frame}")
            frames.append((name, frame))
        if len(frames) > MOST_IMAGES:
            raise LimitError(f"over the limit of {MOST_IMAGES} {what} images at once: choose the most telling")
    if data is not None and not frames:
        raise InputError(f"there are no images among the {what} ones")
    return frames


def _check(
    pupil: DetectorState, fine: list[tuple[str, Frame]], defects: list[tuple[str, Frame]], aim: ThresholdTarget
) -> None:
    if not (fine or defects or aim.alpha or aim.catch):
        raise InputError("there is nothing to teach: give fine images, defects, an alpha or a share to catch")
    if (fine or defects) and not pupil.lessons.normal:
        raise InputError("this detector keeps too little of its images to be taught: refit it with the fast recipe")
    if aim.catch and not (defects or pupil.lessons.defects):
        raise InputError("a share to catch takes known defects: give some")
    seen = {frame_hash(frame): name for name, frame in fine}
    for name, frame in defects:
        if twin := seen.get(frame_hash(frame)):
            raise InputError(f"the defect {name} is the same picture as the fine {twin}: say which it is")


def _shown(ensemble: Ensemble, frames: list[Frame], progress: Progress) -> Shown:
    if not frames:
        return Shown()
    reading = ensemble.read(frames, progress)
    return Shown(ensemble.traits(reading), reading.values)


@torch.no_grad()
@exact_arithmetic()
def _amended(space: Space, frames: list[Frame], progress: Progress) -> Space:
    if not space.bank:
        return space
    patches = []
    for done, frame in enumerate(frames, 1):
        patches.append(space.bank.unfamiliar(space.patches(_shifted(frame))))
        progress(f"{space.name}: patches", done, len(frames))
    return space.with_bank(space.bank.extended(torch.cat(patches)))


def _shifted(frame: Frame) -> list[Frame]:
    if frame.detail is None:
        return [frame]
    height, width = frame.detail.shape[:2]
    padded = (np.pad(frame.detail, ((down, 0), (across, 0), (0, 0)), "edge") for down, across in _SHIFTS)
    return [replace(frame, detail=each[:height, :width]) for each in padded]


def _catching(share: float, p_values: np.ndarray) -> float:
    """The least alpha that flags that share, rounded up so that it can be typed back."""
    needed = np.sort(p_values)[math.ceil(share * len(p_values) - 1e-9) - 1]
    if (alpha := math.ceil(needed * 1e4) / 1e4) >= 1:
        raise InputError(f"to catch {share:.0%} of these defects it would have to flag every image: ask for less")
    return alpha
