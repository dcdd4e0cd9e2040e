"""Fitting and recalibrating, step by step."""

import hashlib
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np
import torch

from oodflow.devices import exact_arithmetic, seeded
from oodflow.fitting import forecast, probes, sample
from oodflow.fitting.sample import Example
from oodflow.fitting.split import Split, split_for_calibration, split_for_fit
from oodflow.fitting.strangest import strangest
from oodflow.images.data import Data
from oodflow.plan import Plan
from oodflow.progress import Progress
from oodflow.scoring.reference import Reference
from oodflow.scoring.signals import LIKELIHOOD, Values
from oodflow.scoring.statistics import Histogram
from oodflow.spaces.base import Reading, Space
from oodflow.spaces.readings import keyed, read_spaces, values_of
from oodflow.spaces.registry import open_space
from oodflow.stages import Stages
from oodflow.storage.files import Files
from oodflow.storage.manifest import FORMAT_VERSION, Intake, Manifest, SpaceRecord
from oodflow.storage.record import Record


def fit(
    data: Data,
    names: list[str],
    plan: Plan,
    seed: int,
    device: torch.device,
    progress: Progress,
    checkpoints: Files | None,
) -> tuple[list[Space], Record]:
    examples, intake = sample.draw(data, seed, progress)
    sample.require_enough(len(examples), intake, "add more normal images")
    split = split_for_fit(_without_repeats(examples, intake), seed, plan.paper)
    with seeded(seed, device):
        spaces = [open_space(name, device) for name in names]  # all before any training, so that a bad one fails early
        training = {s: _frames(split.training if plan.paper else split.training[: s.training_limit]) for s in spaces}
        forecast.warn_if_long(training, len(split.validation) + len(split.calibration), plan)
    stages = Stages(progress, checkpoints, _fingerprint(examples, spaces, plan, seed))
    own: Values = {}
    validation = []
    for space in spaces:
        with seeded(seed, device), exact_arithmetic():
            fitted = space.fit(training[space], _frames(split.validation), plan, stages)
        own |= keyed(space, fitted.training)
        validation.append(fitted.validation)
    intake.training = len(split.training)
    known = [value for example in split.training + split.validation for value in example.hashes]
    with seeded(seed, device):  # resuming a stage sets the random state
        record = _record(spaces, split, validation, own, intake, np.sort(np.array(known, np.int64)), seed, stages)
    stages.forget()
    return spaces, record


def _fingerprint(examples: list[Example], spaces: list[Space], plan: Plan, seed: int) -> str:
    """Of all that decides a fit's course, so that only the same fit resumes from a checkpoint."""
    images, models = [example.hashes[0] for example in examples], [(s.name, s.settings) for s in spaces]
    return hashlib.sha256(repr((version("oodflow"), images, models, plan, seed)).encode()).hexdigest()[:32]


def calibrate(spaces: list[Space], old: Record, data: Data, seed: int, progress: Progress) -> Record:
    fresh, intake = sample.draw(data, seed, progress, known=set(old.known_hashes.tolist()))
    intake.training = old.manifest.images.training
    sample.require_enough(len(fresh), intake, "calibrate on normal images that the fit has not seen")
    split = split_for_calibration(_without_repeats(fresh, intake), seed)
    validation = read_spaces(spaces, _frames(split.validation), Stages(progress), "validation")
    return _record(spaces, split, validation, {}, intake, old.known_hashes, seed, Stages(progress))


def _without_repeats(examples: list[Example], intake: Intake) -> list[Example]:
    kept = sample.without_repeats(examples)
    intake.repeats = len(examples) - len(kept)
    return kept


def _record(
    spaces: list[Space],
    split: Split,
    validation: list[Reading],
    own: Values,
    intake: Intake,
    known_hashes: np.ndarray,
    seed: int,
    stages: Stages,
) -> Record:
    calibration = read_spaces(spaces, _frames(split.calibration), stages, "calibration")
    validation_values, calibration_values = values_of(spaces, validation), values_of(spaces, calibration)
    reference = Reference.of(validation_values, calibration_values, intake.training)
    held_out = {key: np.concatenate([validation_values[key], calibration_values[key]]) for key in reference.statistics}
    groups = [(split.validation + split.calibration, held_out), *([(split.training, own)] if own else [])]
    probed = values_of(spaces, read_spaces(spaces, probes.frames(), Stages(), "probes"))
    intake.validation, intake.calibration = len(split.validation), len(split.calibration)
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        created=datetime.now(UTC),
        seed=seed,
        images=intake,
        spaces=[_describe(space, reading) for space, reading in zip(spaces, calibration, strict=True)],
        signals=reference.statistics,
        weights=reference.weights,
        score_histogram=Histogram.of(reference.calibration_scores),
        strangest=strangest(groups, reference.weights),
        probes={key: probed[key].tolist() for key in reference.statistics},
    )
    return Record(manifest, calibration_values, known_hashes)


def _describe(space: Space, held_out: Reading) -> SpaceRecord:
    gain = held_out.values[LIKELIHOOD] - space.density.gaussian_log_density(held_out.features)
    return SpaceRecord(
        name=space.name,
        settings=space.settings,
        evaluations=space.density.evaluations,
        flow_gain=float(gain.mean()),
        heat_scale=1.0 if held_out.heat is None else max(float(held_out.heat.amax((1, 2)).quantile(0.95)), 1e-6),
    )


def _frames(examples: list[Example]) -> list[np.ndarray]:
    return [example.frame for example in examples]
