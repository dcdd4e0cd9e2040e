"""Fitting and recalibrating, step by step."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
import torch
from PIL import Image

from oodflow.encoders.features import Features
from oodflow.errors import InputError
from oodflow.fitting import forecast, observing, presets, sample
from oodflow.fitting.checkpoints import Checkpoints, Folder
from oodflow.fitting.intake import Intake, StrangeFile
from oodflow.fitting.sample import Example
from oodflow.fitting.split import Split, split_for_calibration, split_for_fit
from oodflow.fitting.strangest import strangest
from oodflow.fitting.training import train, training_set
from oodflow.images.data import Data
from oodflow.images.decode import upright_image
from oodflow.images.spool import Spool
from oodflow.images.view import WHOLE, View
from oodflow.plan import Plan
from oodflow.progress import Progress
from oodflow.runtimes.devices import exact_arithmetic, seeded
from oodflow.runtimes.training import Begin
from oodflow.signals.kinds import LIKELIHOOD, Values, key_of
from oodflow.signals.search import Search
from oodflow.spaces.ensemble import Ensemble, as_values
from oodflow.spaces.space import Space
from oodflow.verdicts.reference import Reference

_TOO_FEW = "add more normal images"


@dataclass
class Calibration:
    """All that a fit or a recalibration finds out, besides the models."""

    reference: Reference
    intake: Intake
    strangest: list[StrangeFile]
    known_hashes: np.ndarray
    flow_gains: dict[str, float]
    heat_scale: float


def fit(
    data: Data, plan: Plan, device: torch.device, progress: Progress, folder: Folder | None
) -> tuple[Ensemble, Calibration]:
    mask = _mask(presets.check(plan), data)
    with Spool() as spool:
        needed = presets.may_search(plan) or plan.roi or mask
        examples, intake = sample.draw(data, WHOLE, plan.seed, progress, spool if needed else None)
        sample.require_enough(len(examples), intake, _TOO_FEW)
        view = presets.with_resolution(_view(examples, plan, mask), plan)
        if view.roi or view.resolution:
            examples = sample.through(view, examples, intake, progress)
            sample.require_enough(len(examples), intake, _TOO_FEW)
        plan = presets.with_spaces(plan, view)
        examples = sample.without_repeats(examples, intake)
        split = split_for_fit(examples, plan.seed, plan.paper)
        if view.resolution:
            split.deal_folds(examples)
        with seeded(plan.seed, device), exact_arithmetic():
            spaces = [_opened(name, device, view, split, plan) for name in plan.spaces]
            forecast.warn_if_long(spaces, view, split, plan)
        checkpoints = Checkpoints(progress, folder, _fingerprint(examples, spaces, view, plan))
        own: Values = {}
        validation = {}
        for space in spaces:
            with seeded(plan.seed, device), exact_arithmetic():
                trained = train(space, view, split, plan, _stages_of(space, checkpoints))
            own |= as_values({key_of(space.name, kind): column for kind, column in trained.training.items()})
            validation[space.name] = trained.validation
        searching = [space.name for space in spaces if space.bank]
        ensemble, intake.training = (
            Ensemble(view, spaces, [Search(spaces=searching)] if searching else []),
            len(split.training),
        )
        learned = {*split.training, *split.validation, *(split.teachers if searching else ())}
        known = np.sort(np.array([value for example in learned for value in example.hashes], np.int64))
        with seeded(plan.seed, device):  # resuming a stage sets the random state
            calibration = _calibration(ensemble, split, validation, own, intake, known, checkpoints)
    checkpoints.forget()
    return ensemble, calibration


def calibrate(
    ensemble: Ensemble, data: Data, known: np.ndarray, training_images: int, seed: int, progress: Progress
) -> Calibration:
    view, stages = ensemble.view, Checkpoints(progress)
    with Spool() as spool:
        fresh, intake = sample.draw(data, view, seed, progress, spool if view.resolution else None, set(known.tolist()))
        intake.training = training_images
        sample.require_enough(len(fresh), intake, "calibrate on normal images that the fit has not seen")
        split = split_for_calibration(sample.without_repeats(fresh, intake), seed)
        validation = _read(ensemble, split.validation, stages, "validation")
        return _calibration(ensemble, split, validation, {}, intake, known, stages)


def _mask(plan: Plan, data: Data) -> Image.Image | None:
    try:
        return None if plan.mask is None else upright_image(plan.mask, data.limits)
    except InputError as error:
        raise type(error)(f"the mask: {error}") from None


def _view(examples: list[Example], plan: Plan, mask: Image.Image | None) -> View:
    sizes = [example.frame.size for example in examples]
    if plan.roi or mask:
        return View.around(Counter(sizes).most_common(1)[0][0], plan.roi, mask)
    width, height = np.median(sizes, axis=0)
    return View(size=(int(width), int(height)))


def _opened(name: str, device: torch.device, view: View, split: Split, plan: Plan) -> Space:
    """All are opened before any is trained, so that a bad one fails early."""
    space = Space(name, device)
    space.build(space.choose([example.frame for example in training_set(space, split, plan)], plan, view))
    return space


def _fingerprint(examples: list[Example], spaces: list[Space], view: View, plan: Plan) -> str:
    """Of all that decides a fit's course, so that only the same fit resumes from a checkpoint."""
    images, models = [example.hashes[0] for example in examples], [(s.name, s.settings) for s in spaces]
    return hashlib.sha256(repr((version("oodflow"), images, models, view, plan)).encode()).hexdigest()[:32]


def _stages_of(space: Space, checkpoints: Checkpoints) -> Begin:
    return lambda what: checkpoints.begin(f"{space.name}: {what}")


@exact_arithmetic()
def _read(ensemble: Ensemble, examples: list[Example], checkpoints: Checkpoints, what: str) -> dict[str, Features]:
    return {
        space.name: observing.read(space, ensemble.view, examples, _stages_of(space, checkpoints)(what))
        for space in ensemble.spaces
    }


@torch.no_grad()
def _calibration(
    ensemble: Ensemble,
    split: Split,
    validation_features: dict[str, Features],
    own: Values,
    intake: Intake,
    known_hashes: np.ndarray,
    checkpoints: Checkpoints,
) -> Calibration:
    validation = ensemble.combine(validation_features)
    calibration = ensemble.combine(_read(ensemble, split.calibration, checkpoints, "calibration"))
    reference = Reference.of(validation.values, calibration.values, intake.training)
    held_out = {key: np.concatenate([validation.values[key], calibration.values[key]]) for key in reference.statistics}
    groups = [(split.validation + split.calibration, held_out), *([(split.training, own)] if own else [])]
    intake.validation, intake.calibration = len(split.validation), len(split.calibration)
    gains = {space.name: _flow_gain(space, calibration.features[space.name]) for space in ensemble.spaces}
    heat_scale = max(float(np.quantile([float(each.max()) for each in calibration.maps] or [1], 0.95)), 1e-6)
    return Calibration(reference, intake, strangest(groups, reference.weights), known_hashes, gains, heat_scale)


def _flow_gain(space: Space, held_out: Features) -> float:
    return float((held_out.values[LIKELIHOOD.name] - space.density.gaussian_log_density(held_out.whole)).mean())
