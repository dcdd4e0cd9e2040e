"""Fitting and recalibrating, step by step."""

import hashlib
import logging
import math
from collections import Counter
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
import torch
from PIL import Image

from oodflow.config import FitConfig
from oodflow.encoders.names import VECTORS
from oodflow.encoders.pretrained import PretrainedEncoder
from oodflow.errors import InputError
from oodflow.explain.reference_thumbnails import MOST_NORMAL, ReferenceThumbnails
from oodflow.fitting import forecast, observing, presets, sample, shapes
from oodflow.fitting.checkpoints import Checkpoints, Folder
from oodflow.fitting.sample import Example
from oodflow.fitting.split import LEAST_CROSSED, LEAST_PLAIN, Split, may_cross, split_for_calibration, split_for_fit
from oodflow.fitting.strangest import strangest
from oodflow.fitting.summary import DatasetSummary, StrangeFile
from oodflow.fitting.training import Trained, Training, flow_gain, training_set
from oodflow.inputs.data import Data
from oodflow.inputs.decode import upright_image
from oodflow.inputs.spool import Spool
from oodflow.inputs.view import WHOLE, View
from oodflow.inputs.window import Window
from oodflow.progress import Progress
from oodflow.runtimes.arithmetic import exact_arithmetic, seeded
from oodflow.runtimes.training import Begin
from oodflow.scoring import conformal
from oodflow.scoring.lessons import Traits
from oodflow.scoring.reference import Reference
from oodflow.signals import kinds
from oodflow.signals.kinds import key_of
from oodflow.signals.search import Search
from oodflow.spaces.ensemble import Ensemble, as_values
from oodflow.spaces.space import Space

_RANGE_IMAGES = 16
"""They show int8 how far each layer's inputs reach."""
_SHOWN_AS_NORMAL = 0.9
_TOO_FEW = "add more normal images"
_TOO_FEW_FRESH = "calibrate on a fair sample that the fit has not seen, or correct a few false alarms with teach --fine"

log = logging.getLogger(__name__)


@dataclass
class Calibration:
    """All that a fit or a recalibration finds out, besides the models."""

    reference: Reference
    intake: DatasetSummary
    strangest: list[StrangeFile]
    known_hashes: np.ndarray
    flow_gains: dict[str, float]
    heat_scale: float
    traits: Traits
    album: ReferenceThumbnails


def fit(
    data: Data, plan: FitConfig, device: torch.device, progress: Progress, folder: Folder | None
) -> tuple[Ensemble, Calibration, Checkpoints]:
    with Spool() as spool:
        examples, view, intake = _gather(data, presets.check(plan), spool, progress)
        plan = presets.with_spaces(plan, view)
        split = split_for_fit(examples, plan)
        if plan.alpha:
            conformal.check_alpha(plan.alpha, sum(len(each.calibration) for each in split.rounds))
        if view.resolution:
            split.deal_folds(examples)
        with seeded(plan.seed, device):
            spaces = [_opened(name, device, view, split, plan) for name in plan.spaces]
            with exact_arithmetic():
                forecast.warn_if_long(spaces, view, split, plan)
        checkpoints = Checkpoints(progress, folder, _fingerprint(examples, spaces, view, plan))
        trained = {}
        for space in spaces:
            with seeded(plan.seed, device), exact_arithmetic():
                trained[space.name] = Training(space, view, split, plan, _stages_of(space, checkpoints)).run()
    searching = {space.name: space.encoder.patch_say for space in spaces if space.bank}
    ensemble = Ensemble(view, spaces, [Search(spaces=[*searching], says=[*searching.values()])] if searching else [])
    learned = {*split.training, *split.validation, *(split.teachers if searching or split.others else ())}
    known = np.sort(np.array([value for example in learned for value in example.hashes], np.int64))
    intake.training, intake.validation = len(split.training), len(split.validation)
    if split.others:
        intake.folds, intake.training, intake.validation = len(split.rounds), len(examples), len(examples)
    intake.suspects = list(dict.fromkeys(example.name for each in trained.values() for example in each.suspects))
    return ensemble, _calibration(ensemble, split, trained, intake, known, plan.pictures), checkpoints


def calibrate(
    ensemble: Ensemble,
    data: Data,
    known: np.ndarray,
    weights: dict[str, float],
    pictures: bool,
    seed: int,
    progress: Progress,
) -> Calibration:
    view, stages, found = ensemble.view, Checkpoints(progress), {}
    with Spool() as spool, exact_arithmetic():
        fresh, intake = sample.draw(data, view, seed, progress, spool if view.resolution else None, set(known.tolist()))
        split = split_for_calibration(_different(fresh, intake, LEAST_PLAIN, _TOO_FEW_FRESH), seed)
        intake.validation = len(split.validation)
        for space in ensemble.spaces:
            read = observing.read(space, view, split.everyone, _stages_of(space, stages)("calibration"))
            validation, calibration = read[: intake.validation], read[intake.validation :]
            found[space.name] = Trained(calibration, flow_gain(space, calibration), validation or None)
    return _calibration(ensemble, split, found, intake, known, pictures, weights)


def _gather(
    data: Data, plan: FitConfig, spool: Spool, progress: Progress
) -> tuple[list[Example], View, DatasetSummary]:
    mask, least = _mask(plan, data), LEAST_CROSSED if may_cross(plan) else LEAST_PLAIN
    if VECTORS in plan.spaces:
        return _gather_vectors(data, plan.seed, least, progress)
    needed = presets.may_search(plan) or plan.roi or mask or plan.window
    examples, intake = sample.draw(data, WHOLE, plan.seed, progress, spool if needed else None, deep=spool)
    sample.require_enough(len(examples), least, intake, _TOO_FEW)
    if plan.roi or mask:
        examples = shapes.of_one_shape(examples, mask.size if mask else None, intake, least)
    view = presets.with_resolution(_view(examples, plan, mask), plan)
    deep = [example.levels for example in examples if example.levels]
    view = view.model_copy(update={"window": Window.choose(deep, len(examples), plan.window)})
    if view.roi or view.resolution or view.window or deep:
        examples = sample.through(view, examples, intake, progress)
    return _different(examples, intake, least, _TOO_FEW), view, intake


def _gather_vectors(
    data: Data, seed: int, least: int, progress: Progress
) -> tuple[list[Example], View, DatasetSummary]:
    examples, intake = sample.draw(data, View(vectors=True), seed, progress)
    sample.require_enough(len(examples), least, intake, _TOO_FEW)
    if len(named := {example.frame.size: example.name for example in examples}) > 1:
        widths = " and ".join(f"{name} has {width}" for (width, _), name in list(named.items())[:2])
        raise InputError(f"the vectors must all have as many numbers, but {widths}")
    return examples, View(vectors=True, size=examples[0].frame.size), intake


def _different(examples: list[Example], intake: DatasetSummary, least: int, remedy: str) -> list[Example]:
    for warning in intake.warnings:
        log.warning("%s", warning)
    examples = sample.one_of_each_scene(examples, intake)
    sample.require_enough(len(examples), least, intake, remedy)
    return examples


def _mask(plan: FitConfig, data: Data) -> Image.Image | None:
    try:
        return None if plan.mask is None else upright_image(plan.mask, data.limits)
    except InputError as error:
        raise type(error)(f"the mask: {error}") from None


def _view(examples: list[Example], plan: FitConfig, mask: Image.Image | None) -> View:
    sizes = [example.frame.size for example in examples]
    if plan.roi or mask:
        return View.around(Counter(sizes).most_common(1)[0][0], plan.roi, mask)
    width, height = np.median(sizes, axis=0)
    return View(size=(int(width), int(height)))


def _opened(name: str, device: torch.device, view: View, split: Split, plan: FitConfig) -> Space:
    """All are opened before any is trained, so that a bad one fails early."""
    space = Space(name, device)
    training = training_set(space, split, plan)
    with exact_arithmetic():
        space.build(space.choose([example.frame for example in training], plan, view))
    # Outside that block, since torch's exporter fails under its flags.
    if isinstance(space.encoder, PretrainedEncoder) and "runtime" in space.settings:
        space.encoder.quantise(sample.read_again(training[:: math.ceil(len(training) / _RANGE_IMAGES)], view))
    return space


def _fingerprint(examples: list[Example], spaces: list[Space], view: View, plan: FitConfig) -> str:
    """Of all that decides a fit's course, so that only the same fit resumes from a checkpoint."""
    images, models = [example.hashes[0] for example in examples], [(s.name, s.settings) for s in spaces]
    return hashlib.sha256(repr((version("oodflow"), images, models, view, plan)).encode()).hexdigest()[:32]


def _stages_of(space: Space, checkpoints: Checkpoints) -> Begin:
    return lambda what: checkpoints.begin(f"{space.name}: {what}")


@torch.no_grad()
def _calibration(
    ensemble: Ensemble,
    split: Split,
    trained: dict[str, Trained],
    intake: DatasetSummary,
    known_hashes: np.ndarray,
    pictures: bool,
    weights: dict[str, float] | None = None,
) -> Calibration:
    calibration = ensemble.combine({name: each.calibration for name, each in trained.items()})
    stopped_on = {name: each.validation for name, each in trained.items() if each.validation}
    validation = ensemble.combine(stopped_on).values if stopped_on else None
    reference = Reference.of(
        validation, calibration.values, weights or kinds.weights(calibration.values, len(split.training))
    )
    calibrated = [example for each in split.rounds for example in each.calibration]
    intake.calibration, scores = len(calibrated), reference.fused(reference.surprises(calibration.values))
    if sample.is_footage(calibrated):
        intake.independent = conformal.independent_count(scores)
    examples, held_out = calibrated, calibration.values
    if validation:
        examples = split.validation + examples
        held_out = {key: np.concatenate([column, held_out[key]]) for key, column in validation.items()}
    own = {key_of(name, kind): column for name, each in trained.items() for kind, column in each.training.items()}
    listed = strangest([(examples, held_out), *([(split.training, as_values(own))] if own else [])], reference.weights)
    gains = {name: each.flow_gain for name, each in trained.items()}
    heat_scale = max(float(np.quantile([float(each.max()) for each in calibration.maps] or [1], 0.95)), 1e-6)
    traits = ensemble.traits(calibration)
    files = [StrangeFile(filename=each.name, score=score) for each, score in listed]
    pictured = pictures and not ensemble.view.vectors
    album = _album(calibrated, scores, traits, [each for each, _ in listed]) if pictured else ReferenceThumbnails()
    return Calibration(reference, intake, files, known_hashes, gains, heat_scale, traits, album)


def _album(examples: list[Example], scores: np.ndarray, traits: Traits, strange: list[Example]) -> ReferenceThumbnails:
    """A stray defect must not be shown as what is normal."""
    rows = np.flatnonzero(scores <= np.quantile(scores, _SHOWN_AS_NORMAL))
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_NORMAL)).astype(int)]
    normal, strangest = ([(each.name, each.frame) for each in some] for some in ([examples[r] for r in rows], strange))
    return ReferenceThumbnails.of(normal, {key: each[rows] for key, each in traits.items()}, strangest)
