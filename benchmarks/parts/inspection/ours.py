"""One preset on one split of one part."""

import argparse

import numpy as np

from oodflow import Detector
from oodflow.evaluation.evaluation import Judge
from oodflow.evaluation.metrics import auroc
from oodflow.inputs.limits import DEFAULT_LIMITS
from oodflow.inputs.masks import Masks
from parts import corruptions
from parts.inspection import runs, sets

ALPHA = 0.05
_SPOILT = 20
_SPOILERS = {"blur": corruptions.blur(3), "noise": corruptions.noise(15), "dark": corruptions.MAIN["dark"]}


def figures(arguments: argparse.Namespace, preset: str, part: sets.Part, seed: int) -> runs.Row:
    """Each image is scored once. Its verdict at the default alpha follows from its p-value."""
    detector, fit_seconds = runs.fitted(arguments, preset, part, seed)
    good = part.split(seed)[1]
    judge = Judge(detector, ALPHA, Masks(str(part.masks), DEFAULT_LIMITS) if part.masks else None)
    normal = judge.score("good", good, normal=True)
    defective = judge.score("defective", part.defective)
    evaluation = judge.summarise(normal, [defective])
    (found,) = evaluation.strange
    row = runs.ranking(normal.scores, defective.scores) | {
        "caught": found.flagged,
        "false_alarms": evaluation.normal.flagged,
        "default_alpha": detector.alpha,
        "caught_at_default": np.mean(defective.p_values <= detector.alpha),
        "false_alarms_at_default": np.mean(normal.p_values <= detector.alpha),
        "next_day": np.mean([result.ood for result in detector.score(sets.next_day(good, seed), alpha=ALPHA)]),
        "fit_seconds": fit_seconds,
    }
    if found.location:
        row["pixel_auroc"] = found.location.pixel_auroc
        row["aupro"] = found.location.aupro
        if found.location.flagged:
            row["boxes_hit"] = found.location.boxed / found.location.flagged
    if seed == 0:
        row |= _spoilt(detector, [sets.pixels(path) for path in good[:_SPOILT]], normal.scores)
    return row | found.signal_auroc


def _spoilt(detector: Detector, images: list[np.ndarray], normal_scores: np.ndarray) -> runs.Row:
    row = {}
    for name, spoiler in _SPOILERS.items():
        results = detector.score(corruptions.apply(spoiler, images), alpha=ALPHA)
        row[f"{name}_auroc"] = auroc(normal_scores, np.array([result.score for result in results]))[0]
        row[f"{name}_caught"] = np.mean([result.ood for result in results])
        row[f"{name}_boxed"] = np.mean([bool(result.regions) for result in results])
    return row
