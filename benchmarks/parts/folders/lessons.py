"""What known defects teach, on one split of a part. No taught image is tested."""

import argparse
import shutil
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from oodflow import Detector, Result
from oodflow.evaluation.metrics import auroc
from parts.inspection import runs
from parts.inspection.ours import ALPHA
from parts.inspection.sets import Part

_KNOWN = (10, 30)
"""A part must have twice as many defects."""
_EXAMPLES_A_KIND = 5

Results = dict[Path, Result]


def figures(arguments: argparse.Namespace, part: Part, seed: int) -> runs.Row:
    detector, _ = runs.fitted(arguments, arguments.preset, part, seed)
    good = part.split(seed)[1]
    defects = [part.defective[index] for index in np.random.default_rng(seed).permutation(len(part.defective))]
    before = _results(detector, good + defects)
    masks = part.masks if arguments.masks else None
    row = {}
    for count in _KNOWN:
        if len(defects) >= 2 * count:
            found = _lesson(detector, before, good, defects[:count], defects[count:], masks)
            row |= {f"{key}_{count}": value for key, value in found.items()}
    by_kind = defaultdict(list)
    for defect in defects:
        by_kind[part.kind_of(defect)].append(defect)
    if len(by_kind) > 1:
        row |= _untaught_kinds(detector, before, defects, by_kind)
        row |= _naming(detector, by_kind)
    return row


def worst(by_part: dict[str, runs.Row]) -> runs.Row:
    """The largest of each loss and of each lesson's time, among the parts."""
    keys = [key for key in runs.mean(list(by_part.values())) if "lost" in key or key.startswith("seconds")]
    return {key: max(row[key] for row in by_part.values() if key in row) for key in keys}


def _lesson(
    detector: Detector, before: Results, good: list[Path], known: list[Path], others: list[Path], masks: Path | None
) -> runs.Row:
    """The figures are those of the version that is current afterwards: the old one, if the lesson has an objection."""
    started = time.perf_counter()
    taught = detector.teach(defect=known, masks=masks)
    seconds = time.perf_counter() - started
    after = before if taught.objection else _results(taught, good + others)
    auroc_before = _auroc(before, good, others)
    auroc_after = _auroc(after, good, others)
    return {
        "auroc": auroc_after,
        "caught": _flagged(after, others),
        "false_alarms": _flagged(after, good),
        "auroc_before": auroc_before,
        "caught_before": _flagged(before, others),
        "false_alarms_before": _flagged(before, good),
        "auroc_lost": auroc_before - auroc_after,
        "became_current": float(not taught.objection),
        "seconds": seconds,
    }


def _untaught_kinds(detector: Detector, before: Results, defects: list[Path], by_kind: dict[str, list]) -> runs.Row:
    """Each kind in turn is left out of a lesson of ten defects, and then tested."""
    after: Results = {}
    for own in by_kind.values():
        known = [defect for defect in defects if defect not in own][: _KNOWN[0]]
        after |= _results(detector.teach(defect=known), own)
    return {
        "untaught_kind_caught_before": _flagged(before, defects),
        "untaught_kind_caught": _flagged(after, defects),
        "untaught_kind_lost": _flagged(before, defects) - _flagged(after, defects),
        "untaught_kind_lost_at_most": max(_flagged(before, own) - _flagged(after, own) for own in by_kind.values()),
    }


def _naming(detector: Detector, by_kind: dict[str, list[Path]]) -> runs.Row:
    """Shares of the other defects that are flagged."""
    with tempfile.TemporaryDirectory() as folder:
        for kind, own in by_kind.items():
            Path(folder, kind).mkdir()
            for defect in own[:_EXAMPLES_A_KIND]:
                shutil.copy(defect, Path(folder, kind))
        taught = detector.teach(defect=folder)
    truth = {defect: kind for kind, own in by_kind.items() for defect in own[_EXAMPLES_A_KIND:]}
    named = {defect: result.kind for defect, result in _results(taught, list(truth)).items() if result.ood}
    if not named:
        return {}
    return {
        "named_rightly": np.mean([kind == truth[defect] for defect, kind in named.items()]),
        "not_named": np.mean([kind is None for kind in named.values()]),
    }


def _results(detector: Detector, images: list[Path]) -> Results:
    return dict(zip(images, detector.score(images, alpha=ALPHA), strict=True))


def _auroc(results: Results, good: list[Path], defects: list[Path]) -> float:
    return auroc(*(np.array([results[image].score for image in images]) for images in (good, defects)))[0]


def _flagged(results: Results, images: list[Path]) -> float:
    return float(np.mean([results[image].ood for image in images]))
