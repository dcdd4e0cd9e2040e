"""Dealing images into training, validation and calibration sets."""

from dataclasses import dataclass, field

import numpy as np

from oodflow.config import FitConfig
from oodflow.fitting.sample import Example, is_footage
from oodflow.signals.bank import FOLDS

MOST_VALIDATION = 1500
MOST_CALIBRATION = 2500
PLAIN_FROM = 300
"""With fewer images, a third of them would not reach alpha 0.01."""
LEAST_CROSSED, LEAST_PLAIN = 10, 50
_PAPER_LIMITS = (100, 300)
"""Validation and calibration images under the paper recipe, where one likelihood can take seconds."""
_MOST_TEACHERS = 1000
_GOLDEN_STEP = 0.6180339887498949
_LEAST_RUNS, _RUNS_OF_FOOTAGE = 150, 20
_LONGEST_RUN = 32


@dataclass
class Split:
    """The images of the models that are kept."""

    training: list[Example]
    validation: list[Example]
    calibration: list[Example]
    others: list["Split"] = field(default_factory=list)
    """Where images are few, these rounds give each of the rest its turn in calibration."""

    @property
    def rounds(self) -> list["Split"]:
        return [*self.others, self]

    @property
    def everyone(self) -> list[Example]:
        return self.training + self.validation + self.calibration

    @property
    def teachers(self) -> list[Example]:
        """Of the banks of patches. Where images are few, the held-out ones teach too."""
        return self.everyone[:_MOST_TEACHERS]

    def deal_folds(self, in_order: list[Example]) -> None:
        """Neighbouring frames share a fold, or hiding one would leave its twin in view."""
        run = _run_length(in_order)
        folds = {example: position // run % FOLDS for position, example in enumerate(in_order)}
        if self.others:
            folds = {example: fold for fold, each in enumerate(self.rounds) for example in each.calibration}
        for example in self.teachers:
            example.fold = folds[example]


def may_cross(plan: FitConfig) -> bool:
    """The other flows take too long to be trained five times."""
    return not plan.paper and plan.density == "cfm"


def split_for_fit(examples: list[Example], plan: FitConfig) -> Split:
    count, dealt = len(examples), _deal(examples, plan.seed)
    if is_footage(examples) and count <= _MOST_TEACHERS and may_cross(plan):
        return _crossed(examples)  # each fifth of the video is as new to the others as what is filmed later
    if count < PLAIN_FROM and may_cross(plan):
        return _crossed(dealt)
    most_validation, most_calibration = _PAPER_LIMITS if plan.paper else (MOST_VALIDATION, MOST_CALIBRATION)
    # Calibration comes first: 19 images reach alpha 0.05, and 100 reach 0.01.
    calibration = min(most_calibration, max(19, min(count // 3, 100), count // 5))
    validation = min(most_validation, max(10, min(count // 6, 50), count // 8))
    held_out = calibration + validation
    training = dealt[held_out:]
    # Shuffled, so that a space that takes only the first few thousand still gets them from everywhere.
    order = np.random.default_rng(plan.seed).permutation(len(training))
    return Split([training[index] for index in order], dealt[calibration:held_out], dealt[:calibration])


def split_for_calibration(examples: list[Example], seed: int) -> Split:
    validation = 0 if len(examples) < PLAIN_FROM else min(MOST_VALIDATION, len(examples) // 5)
    dealt = _deal(examples, seed)
    return Split([], dealt[:validation], dealt[validation:])


def _crossed(dealt: list[Example]) -> Split:
    folds = [dealt[len(dealt) * fold // FOLDS : len(dealt) * (fold + 1) // FOLDS] for fold in range(FOLDS)]
    turns = (folds[first:] + folds[:first] for first in range(FOLDS))
    kept, *others = (
        Split([example for fold in training for example in fold], validation, calibration)
        for calibration, validation, *training in turns
    )
    kept.others = others
    return kept


def _deal(examples: list[Example], seed: int) -> list[Example]:
    """Reorder so that neighbours stay together in short runs, and any stretch has runs from all over the data.

    Neighbouring frames resemble each other. Dealt singly, each calibration image would have a twin in training.
    """
    run = _run_length(examples)
    places = (np.random.default_rng(seed).random() + np.arange(len(examples)) // run * _GOLDEN_STEP) % 1
    return [examples[index] for index in np.argsort(places, kind="stable")]


def _run_length(examples: list[Example]) -> int:
    if is_footage(examples):
        return max(1, len(examples) // _RUNS_OF_FOOTAGE)
    return min(_LONGEST_RUN, max(1, len(examples) // _LEAST_RUNS))
