"""From held-out normal images to a fusion's scales, the calibration scores, and what the fit reports of them."""

from dataclasses import dataclass, replace

import numpy as np

from oodflow.explain.reference_thumbnails import MOST_NORMAL, ReferenceThumbnails
from oodflow.fitting.sample import Example, is_footage
from oodflow.fitting.split import Split
from oodflow.fitting.summary import DatasetSummary, StrangeFile
from oodflow.fitting.trainer import HeldOut
from oodflow.scoring import conformal
from oodflow.scoring.families import FamiliesConfig, FamilyFusion
from oodflow.scoring.feedback import FOLD, Descriptors, Examples, Feedback
from oodflow.scoring.fusion import Fusion
from oodflow.scoring.statistics import Statistics
from oodflow.signals.kinds import Values
from oodflow.signals.patch_search import HOT_CELLS, HOT_HEAT, HOT_PATCHES

_LISTED = 10
_SHOWN_AS_NORMAL = 0.9


@dataclass
class Calibration:
    """All that a fit or a recalibration finds out, besides the models."""

    statistics: dict[str, Statistics]
    values: Values
    """Of the calibration images as they were given."""
    scores: np.ndarray
    """In rising order."""
    normal: Examples
    """What those scores were made from: every second image as its variant."""
    summary: DatasetSummary
    strangest: list[StrangeFile]
    thumbnails: ReferenceThumbnails


def calibrate(
    fusion: Fusion,
    held_out: HeldOut,
    split: Split,
    low_is_strange: dict[str, bool],
    summary: DatasetSummary,
    pictures: bool,
    training_values: Values | None = None,
) -> Calibration:
    varied = [_as_calibrated(example) for example in split.held_out]
    fusion.refit(held_out[varied], held_out.peaks_of(varied))

    examples = split.calibrated
    normal = held_out[[_as_calibrated(example) for example in examples]]
    scores = fusion.untaught_scores(normal)
    capped = conformal.capped(scores)
    order = np.argsort(-scores, kind="stable")
    summary.calibration = len(examples)
    summary.capped = [examples[row].name for row in order if capped[row] < scores[row]]
    summary.highest = [StrangeFile(filename=examples[row].name, score=capped[row]) for row in order[:_LISTED]]
    if is_footage(examples):
        summary.independent = conformal.independent_count(scores)

    originals = held_out[split.held_out]
    ranked = list(zip(split.held_out, fusion.untaught_scores(originals).tolist(), strict=True))
    if training_values and isinstance(fusion, FamilyFusion):
        ranked += zip(split.training, _among_themselves(training_values, fusion.config).tolist(), strict=False)
    strangest = sorted(ranked, key=lambda each: -each[1])[:_LISTED]
    thumbnails = _thumbnails(examples, scores, held_out, strangest) if pictures else ReferenceThumbnails()
    folds = np.array([example.fold for example in examples])
    return Calibration(
        statistics={key: Statistics.of(originals.values[key], low) for key, low in low_is_strange.items()},
        values=held_out[examples].values,
        scores=np.sort(capped),
        normal=replace(compact(normal), labels={FOLD: folds}),
        summary=summary,
        strangest=[StrangeFile(filename=example.name, score=score) for example, score in strangest],
        thumbnails=thumbnails,
    )


def compact(examples: Examples) -> Examples:
    """As a detector stores them."""
    return replace(examples, descriptors=compact_descriptors(examples.descriptors))


def compact_descriptors(descriptors: Descriptors) -> Descriptors:
    kept = {key: each for key, each in descriptors.items() if key != HOT_CELLS}
    if HOT_PATCHES in kept:
        kept[HOT_PATCHES] = kept[HOT_PATCHES].astype(np.float16)
    return kept


def with_normal(feedback: Feedback, normal: Examples) -> Feedback:
    """With new calibration images. The taught ones keep as many of their hot patches as those have."""

    def shortened(taught: Examples) -> Examples:
        hot = [key for key in (HOT_HEAT, HOT_PATCHES) if key in taught.descriptors]
        fewer = {key: taught.descriptors[key][:, : normal.descriptors[key].shape[1]] for key in hot}
        return replace(taught, descriptors=taught.descriptors | fewer)

    return Feedback(normal, shortened(feedback.fine), shortened(feedback.defects))


def _as_calibrated(example: Example) -> Example:
    return example.variant if example.variant and example.calibrates_varied else example


def _among_themselves(values: Values, config: FamiliesConfig) -> np.ndarray:
    """Scores of the training images by their own usual values, since the models flatter them all alike."""
    count = max(map(len, values.values()))
    filled = {key: np.pad(each, (0, count - len(each)), "median").astype(float) for key, each in values.items()}
    fusion = FamilyFusion(config.model_copy(update={"terms": [term for term in config.terms if term.key in values]}))
    fusion.refit(Examples(filled), np.ones(count))
    return fusion.untaught_scores(Examples(filled))


def _thumbnails(
    examples: list[Example], scores: np.ndarray, held_out: HeldOut, strangest: list[tuple[Example, float]]
) -> ReferenceThumbnails:
    """A stray defect must not be shown as what is normal."""
    rows = np.flatnonzero(scores <= np.quantile(scores, _SHOWN_AS_NORMAL))
    normal = [examples[row] for row in rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_NORMAL)).astype(int)]]
    return ReferenceThumbnails.of(
        [(example.name, example.frame) for example in normal],
        held_out[normal].descriptors,
        [(example.name, example.frame) for example, _ in strangest],
    )
