"""The record of each new version of a detector: after a fit, a recalibration or a lesson."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from oodflow.config import FitConfig
from oodflow.fitting.calibration import Calibration
from oodflow.fitting.pipeline import Fitted
from oodflow.inputs.view import View
from oodflow.scoring.executor import Executor, examples_of
from oodflow.scoring.network import ScoringNetwork
from oodflow.scoring.statistics import Histogram
from oodflow.signals.kinds import Values
from oodflow.storage import probes
from oodflow.storage.manifest import FORMAT_VERSION, Manifest
from oodflow.storage.record import Record
from oodflow.storage.weights import parts_of, updated_scorers


def first_record(fitted: Fitted, executor: Executor, config: FitConfig) -> Record:
    calibration = fitted.calibration
    manifest = Manifest(
        seed=config.seed,
        preset=None if config.spaces or config.settings.spaces else config.preset,
        view=fitted.view,
        tolerance=fitted.tolerance,
        chosen_alpha=config.alpha,
        weights=fitted.network.fusion.weights,
        **parts_of(fitted.network, fitted.flow_gains),
        **calibration_fields(calibration),
        **_fresh_fields(fitted.network, executor, fitted.view, calibration.scores),
    )
    return Record(manifest, calibration.values, calibration.scores, fitted.known_hashes)


def next_record(
    old: Record, network: ScoringNetwork, executor: Executor, values: Values, scores: np.ndarray, **changes: Any
) -> Record:
    changes |= _fresh_fields(network, executor, old.manifest.view, scores)
    changes["scorers"] = updated_scorers(old.manifest.scorers, network)
    return Record(old.manifest.model_copy(update=changes), values, scores, old.known_hashes)


def calibration_fields(calibration: Calibration) -> dict[str, Any]:
    return {"images": calibration.summary, "signals": calibration.statistics, "strangest": calibration.strangest}


def probe_values(network: ScoringNetwork, executor: Executor, view: View) -> Values:
    return examples_of(executor.read(network, probes.frames(view))).values


def _fresh_fields(network: ScoringNetwork, executor: Executor, view: View, scores: np.ndarray) -> dict[str, Any]:
    probed = probe_values(network, executor, view)
    return {
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC),
        "score_histogram": Histogram.of(scores),
        "probes": {key: probed[key].tolist() for key in network.scorers},
    }
