"""Fitting and recalibrating, step by step."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
import torch

from oodflow.config import FitConfig
from oodflow.encoders.base import Encoder
from oodflow.encoders.pixel_ae import mean_picture_of
from oodflow.explain.moves import usual_move
from oodflow.fitting import architecture, forecast, gathering, planted, presets
from oodflow.fitting.calibration import Calibration, calibrate, compact_descriptors
from oodflow.fitting.checkpoints import Checkpoints, Folder
from oodflow.fitting.sample import Example
from oodflow.fitting.split import Split, split_for_calibration, split_for_fit
from oodflow.fitting.summary import DatasetSummary, Product
from oodflow.fitting.tolerance import Tolerance
from oodflow.fitting.trainer import HeldOut, Trainer, memory_rows, with_variants
from oodflow.fitting.variants import add_variants, read_again
from oodflow.inputs.data import Data
from oodflow.inputs.spool import Spool
from oodflow.inputs.view import View
from oodflow.progress import Progress
from oodflow.runtimes.arithmetic import seeded
from oodflow.scoring import conformal
from oodflow.scoring.executor import Executor, Reading, examples_of
from oodflow.scoring.families import FamiliesConfig, FamilyFusion
from oodflow.scoring.network import ScoringNetwork
from oodflow.signals.base import Signal
from oodflow.signals.patch_search import PatchSearch

_NAMED = 3
"""Of each product's images."""


@dataclass
class Fitted:
    network: ScoringNetwork
    view: View
    tolerance: Tolerance | None
    calibration: Calibration
    known_hashes: np.ndarray
    """Of the frames that its models were trained or stopped on."""
    flow_gains: dict[str, float]
    checkpoints: Checkpoints


def fit(data: Data, config: FitConfig, device: torch.device, progress: Progress, folder: Folder | None) -> Fitted:
    with Spool() as spool:
        examples, view, summary = gathering.for_fit(data, presets.check(config), spool, progress)
        config = presets.with_spaces(config, view)
        split = split_for_fit(examples, config)
        split.assign_groups(examples)
        if config.alpha:
            conformal.check_alpha(config.alpha, len(split.calibrated))
        tolerance = presets.tolerance(
            config, view, deep=2 * sum(bool(each.levels) for each in examples) > len(examples)
        )
        if tolerance:
            add_variants(split, tolerance, view, config.seed, progress)
        with seeded(config.seed, device):
            encoders, signals = architecture.build(config, view, split, device)
            forecast.warn_if_long(encoders, signals, view, split, config, device)
        checkpoints = Checkpoints(progress, folder, _fingerprint(examples, encoders, view, config))
        trainer = Trainer(encoders, signals, view, split, config, checkpoints, device)
        held_out = trainer.run()

        kinds = {signal.key: signal.kind for signal in signals}
        fusion = FamilyFusion(FamiliesConfig.of(kinds, trainer.product_embedding)).to(device)
        fusion.centres = trainer.product_centres.to(device)
        directions = {key: kind.low_is_strange for key, kind in kinds.items()}
        pictures = config.pictures and not view.vectors
        calibration = calibrate(fusion, held_out, split, directions, summary, pictures, trainer.training_values)
        alpha = conformal.default_alpha(config.alpha, summary.calibration)
        summary.planted = planted.catch_rates(trainer, held_out, fusion, conformal.threshold(calibration.scores, alpha))
    _describe_training(summary, trainer, examples)
    _describe_moves(summary, encoders, split)
    known_hashes = _known_hashes(split, view, signals)
    network = ScoringNetwork(encoders, signals, fusion)
    return Fitted(network, view, tolerance, calibration, known_hashes, trainer.flow_gains, checkpoints)


def recalibrate(
    network: ScoringNetwork,
    executor: Executor,
    view: View,
    tolerance: Tolerance | None,
    directions: dict[str, bool],
    data: Data,
    known_hashes: np.ndarray,
    pictures: bool,
    seed: int,
    progress: Progress,
) -> Calibration:
    """It changes the fusion and the patch search. `directions` tells of each signal whether low is strange."""
    with Spool() as spool:
        examples, summary = gathering.for_calibration(data, view, known_hashes, seed, spool, progress)
        split = split_for_calibration(examples, seed)
        split.assign_groups(examples)
        summary.sampled -= len(examples) - len(split.calibration)
        if tolerance:
            add_variants(split, tolerance, view, seed, progress)
        for signal in network.scorers.values():
            if isinstance(signal, PatchSearch):
                signal.limit_hot_patches(len(split.calibration))
        rows = with_variants(split.calibration)
        readings: list[Reading] = []
        for start in range(0, len(rows), executor.batch_size):
            frames = read_again(rows[start : start + executor.batch_size], view)
            for reading in executor.read(network, frames, describe=True):
                readings.append(reading._replace(descriptors=compact_descriptors(reading.descriptors)))
            progress("calibration", len(readings), len(rows))
    peaks = np.array([each.maps[each.map_key].max() if each.map_key else 1 for each in readings])
    held_out = HeldOut({example: row for row, example in enumerate(rows)}, examples_of(readings), peaks)
    _describe_moves(summary, network.spaces, split)
    return calibrate(network.fusion, held_out, split, directions, summary, pictures)


def _describe_training(summary: DatasetSummary, trainer: Trainer, examples: list[Example]) -> None:
    split = trainer.split
    summary.folds = len(split.rounds) if split.others else 0
    summary.training = len(examples) if split.others else len(split.training)
    summary.validation = len(examples) if split.others else len(split.validation)
    summary.suspects = list(dict.fromkeys(example.name for example in trainer.suspects))
    products = {example: trainer.product_of[example] for example in examples if example in trainer.product_of}
    counts = Counter(products.values())
    for product, count in sorted(counts.items()) if len(counts) > 1 else []:
        names = [example.name for example, own in products.items() if own == product]
        summary.products.append(Product(count=count, examples=names[:_NAMED]))
    if summary.planted and 2 * summary.planted[-1].caught < summary.planted[-1].planted:
        summary.warnings.append(
            f"This detector missed most of the planted spots of {summary.planted[-1].width} pixels, so it will catch "
            "only gross defects. Remove images that are not normal, give a region or more images, or raise alpha."
        )


def _describe_moves(summary: DatasetSummary, encoders: Mapping[str, Encoder], split: Split) -> None:
    mean = mean_picture_of(encoders.values())
    if mean is not None:
        summary.usual_move = usual_move([example.frame for example in with_variants(split.held_out)], mean)


def _known_hashes(split: Split, view: View, signals: list[Signal]) -> np.ndarray:
    learned = split.everyone if split.others else split.training + split.validation
    for signal in signals:
        if signal.hides_groups:
            learned = learned + memory_rows(split, view)[: signal.training_limit]
    return np.unique(np.array([value for example in learned for value in example.hashes], np.int64))


def _fingerprint(examples: list[Example], encoders: Mapping[str, Encoder], view: View, config: FitConfig) -> str:
    """Of all that decides a fit's course, so that only the same fit resumes from a checkpoint."""
    images = [example.hashes[0] for example in examples]
    models = [(space, encoder.config) for space, encoder in encoders.items()]
    return hashlib.sha256(repr((version("oodflow"), images, models, view, config)).encode()).hexdigest()[:32]
