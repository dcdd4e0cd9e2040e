"""Learning from a user's corrections, without the images of the fit."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from oodflow.config import ThresholdTarget
from oodflow.errors import InputError, LimitError
from oodflow.fitting import defects as defect_training
from oodflow.fitting.calibration import compact
from oodflow.fitting.sample import frame_hash
from oodflow.inputs.batches import decoded
from oodflow.inputs.data import Data
from oodflow.inputs.frames import Frame
from oodflow.inputs.masks import Masks
from oodflow.inputs.view import CELL, View
from oodflow.progress import Progress
from oodflow.runtimes.arithmetic import exact_arithmetic
from oodflow.runtimes.batching import stacked
from oodflow.scoring import conformal
from oodflow.scoring.defects import DefectScorer
from oodflow.scoring.executor import Executor, examples_of
from oodflow.scoring.feedback import HASH, KIND, NO_KIND, Descriptors, Examples, Feedback
from oodflow.scoring.network import ScoringNetwork, encode, inputs_of, load_weights, stored_weights
from oodflow.signals.base import Encoded, RunOptions
from oodflow.signals.patch_search import HOT_HEAT, HOT_PATCHES, PatchSearch

MOST_IMAGES = 200
"""Fine ones or defects, in one call. More fine images than this are a new normal, which calls for a fit."""
_MOST_KINDS = 100
_SHIFTS = ((0, 0), (CELL // 2, CELL // 2), (CELL // 4, 3 * CELL // 4), (3 * CELL // 4, CELL // 4))
"""The next such mark will lie elsewhere on the grid of patches."""


class Correction(NamedTuple):
    name: str
    frame: Frame
    hash: int
    kind: str | None
    marked: torch.Tensor | None = None
    """Over the frame's detail: where its mask marks the defect."""


@dataclass(frozen=True)
class DetectorState:
    """All that a lesson can change."""

    network: ScoringNetwork
    feedback: Feedback
    calibration_scores: np.ndarray
    kinds: list[str]
    held_out_p_values: np.ndarray | None = None
    """Of each known defect, by a function that never saw it."""
    other_day: bool = False


def corrections(data: Data | None, what: str, view: View, progress: Progress) -> list[Correction]:
    """A correction that is only partly understood would mislead, so one unreadable file stops it."""
    if data is None:
        return []
    found: dict[int, Correction] = {}
    for count, (((name, _), frame),) in enumerate(decoded(data, view, 1, 1, False, progress), 1):
        if isinstance(frame, InputError):
            raise type(frame)(f"{name}: {frame}")
        if count > MOST_IMAGES:
            raise LimitError(f"over the limit of {MOST_IMAGES} {what} images at once: choose the most telling")
        found[frame_hash(frame)] = Correction(name, frame, frame_hash(frame), _kind_of(name, data.named_paths))
    if not found:
        raise InputError(f"there are no images among the {what} ones")
    return list(found.values())


def with_masks(defects: list[Correction], masks: Masks, feedback: Feedback) -> list[Correction]:
    """A defect that has no mask, or a black one, is learned as a whole."""
    if not defects:
        raise InputError("masks show where defects are: give the defects too")
    if HOT_PATCHES not in feedback.normal.descriptors:
        raise InputError("this detector keeps no patches to learn from, so it cannot use masks: teach it without")
    defects = [each._replace(marked=_marked(each, masks)) for each in defects]
    if all(each.marked is None for each in defects):
        raise InputError(f"no mask in {masks.origin} marks any of these defects: name each as its image is named")
    return defects


def check(state: DetectorState, fine: list[Correction], defects: list[Correction], target: ThresholdTarget) -> None:
    if not (fine or defects or target.changes_the_decision):
        raise InputError(
            "there is nothing to teach: give fine images, defects, an alpha, a share to catch, a threshold or a size"
        )
    if (fine and not state.feedback.normal) or ((defects or target.catch) and not state.network.fusion.learns_defects):
        raise InputError("this detector was fitted by an earlier release, and keeps too little to learn this: refit it")
    if target.catch and not (defects or state.feedback.defects):
        raise InputError("a share to catch takes known defects: give some")
    if target.alpha is not None:
        conformal.check_alpha(target.alpha, len(state.calibration_scores))
    names = {each.hash: each.name for each in fine}
    for defect in defects:
        if defect.hash in names:
            raise InputError(
                f"the defect {defect.name} is the same picture as the fine {names[defect.hash]}: say which it is"
            )


def teach(
    before: DetectorState, executor: Executor, fine: list[Correction], defects: list[Correction], progress: Progress
) -> DetectorState:
    """The newer answer wins: whatever was taught of these same pictures before is forgotten."""
    answered = [each.hash for each in fine + defects]
    network = unshared(before.network, executor.device)
    for signal in network.scorers.values():
        if isinstance(signal, PatchSearch):
            with torch.no_grad(), exact_arithmetic(executor.device):
                signal.update(_encoded_shifts(network, signal, fine, executor.device, progress), answered)
    kinds = list(dict.fromkeys([*before.kinds, *(each.kind for each in defects if each.kind)]))
    if len(kinds) > _MOST_KINDS:
        raise LimitError(f"over the limit of {_MOST_KINDS} kinds of defect: put defects of one kind in one subfolder")
    network.fusion.adopt(before.feedback, before.calibration_scores)
    feedback = replace(
        before.feedback,
        fine=before.feedback.fine.without(answered) + _examples(network, executor, fine, kinds, progress),
        defects=before.feedback.defects.without(answered) + _examples(network, executor, defects, kinds, progress),
    )
    return relearned(DetectorState(network, feedback, before.calibration_scores, kinds))


def relearned(state: DetectorState) -> DetectorState:
    """With the scorer of known defects trained afresh, and the calibration scores that go with it."""
    fusion = state.network.fusion
    feedback = state.feedback
    fusion.adopt(feedback, state.calibration_scores)
    if not feedback.normal.values:  # a converted detector has only its scores
        return state
    scores = fusion.untaught_scores(feedback.normal)
    state = replace(state, held_out_p_values=None, other_day=False)
    fusion.defects = DefectScorer()
    if feedback.defects and fusion.learns_defects:
        learned = defect_training.learn(feedback, fusion)
        fusion.defects = learned.scorer.to(fusion.heat_scales.device)
        scores = scores + learned.normal_boosts
        state = replace(state, held_out_p_values=learned.held_out_p_values, other_day=learned.other_day)
    scores = np.sort(conformal.capped(scores))
    fusion.adopt(feedback, scores)
    return replace(state, calibration_scores=scores)


def held_out_before(before: DetectorState, after: DetectorState, executor: Executor) -> np.ndarray:
    """The held-out p-values that the defects which are still known had before a lesson."""
    feedback = replace(before.feedback, defects=after.feedback.defects)
    earlier = relearned(replace(before, network=unshared(before.network, executor.device), feedback=feedback))
    assert earlier.held_out_p_values is not None
    return earlier.held_out_p_values


def unshared(network: ScoringNetwork, device: torch.device) -> ScoringNetwork:
    """A twin whose patch searches and fusion can be changed. It shares the encoders and the other signals."""
    signals = []
    for signal in network.scorers.values():
        twin = signal
        if isinstance(signal, PatchSearch):
            twin = type(signal)(signal.config).to(device)
            load_weights(twin, stored_weights(signal))
        signals.append(twin)
    return ScoringNetwork(network.spaces, signals, copy.deepcopy(network.fusion))


def catching_alpha(share: float, p_values: np.ndarray) -> float:
    """The least alpha that flags that share, rounded up so that it can be typed back."""
    needed = np.sort(p_values)[math.ceil(share * len(p_values) - 1e-9) - 1]
    alpha = math.ceil(needed * 1e4) / 1e4
    if alpha >= 1:
        raise InputError(f"to catch {share:.0%} of these defects it would have to flag every image: ask for less")
    return alpha


def _kind_of(name: str, roots: set[str]) -> str | None:
    """The subfolder of the folder that was given. An upload is named from that folder's own name on."""
    path = PurePath(name)
    own_roots = [root for root in roots if path.is_relative_to(root)]
    if own_roots:
        parts = path.relative_to(max(own_roots, key=len)).parts
    else:
        parts = () if roots or path.is_absolute() else path.parts[1:]
    return parts[0] if len(parts) > 1 else None


def _examples(
    network: ScoringNetwork, executor: Executor, taught: list[Correction], kinds: list[str], progress: Progress
) -> Examples:
    readings = executor.read(network, [each.frame for each in taught], describe=True, progress=progress)
    labels = {
        HASH: np.array([each.hash for each in taught], np.int64),
        KIND: np.array([kinds.index(each.kind) if each.kind in kinds else NO_KIND for each in taught], np.int64),
    }
    for each, reading in zip(taught, readings, strict=True):
        if each.marked is not None:
            reading.descriptors.update(_marked_patches(network, executor, each.frame, each.marked))
    return compact(examples_of(readings, **labels))


def _marked(defect: Correction, masks: Masks) -> torch.Tensor | None:
    frame = defect.frame
    mask = masks.find(defect.name, frame.size)
    if mask is None or not mask.any():
        return None
    left, top, width, height = np.multiply(frame.box, np.tile(np.divide(mask.shape[::-1], frame.size), 2))
    shown = torch.tensor(mask[int(top) : math.ceil(top + height), int(left) : math.ceil(left + width)])
    marked = functional.adaptive_max_pool2d(shown[None].float(), frame.in_detail().shape[:2])[0] > 0
    marked &= torch.tensor(frame.visible_cells(*marked.shape))
    if not marked.any():
        raise InputError(f"{defect.name}: its mask marks nothing in the region that the detector looks at")
    return marked


def _marked_patches(network: ScoringNetwork, executor: Executor, frame: Frame, marked: torch.Tensor) -> Descriptors:
    options = RunOptions(describe=True, search_rows=executor.search_rows, marked=marked[None].to(executor.device))
    ((_, output),) = executor.map(lambda inputs, _: network(*inputs.values(), options=options), [frame], network.inputs)
    return {key: output.descriptors[key][0].cpu().numpy() for key in (HOT_HEAT, HOT_PATCHES)}


def _encoded_shifts(
    network: ScoringNetwork, signal: PatchSearch, fine: list[Correction], device: torch.device, progress: Progress
) -> Iterator[tuple[int, Encoded]]:
    encoders = {space: network.spaces[space] for space in signal.config.spaces}
    specs = inputs_of(encoders.values(), [])
    for done, each in enumerate(fine, 1):
        yield each.hash, encode(encoders, stacked(_shifted(each.frame), specs, device))
        progress("patches", done, len(fine))


def _shifted(frame: Frame) -> list[Frame]:
    if frame.detail is None:
        return [frame]
    height, width = frame.detail.shape[:2]
    padded = (np.pad(frame.detail, ((down, 0), (across, 0), (0, 0)), "edge") for down, across in _SHIFTS)
    return [replace(frame, detail=each[:height, :width]) for each in padded]
