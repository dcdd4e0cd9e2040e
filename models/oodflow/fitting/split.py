"""Dealing images into training, validation and calibration sets."""

from dataclasses import dataclass

import numpy as np

from oodflow.fitting.sample import Example
from oodflow.signals.bank import FOLDS

MOST_VALIDATION = 1500
MOST_CALIBRATION = 2500
_PAPER_LIMITS = (100, 300)
"""Validation and calibration images under the paper recipe, where one likelihood can take seconds."""
_MOST_TEACHERS = 1000
_GOLDEN_STEP = 0.6180339887498949
_LEAST_RUNS = 150
_LONGEST_RUN = 32


@dataclass
class Split:
    training: list[Example]
    validation: list[Example]
    calibration: list[Example]

    @property
    def teachers(self) -> list[Example]:
        """Of the banks of patches. Where images are few, the held-out ones teach too."""
        return (self.training + self.validation + self.calibration)[:_MOST_TEACHERS]

    def deal_folds(self, in_order: list[Example]) -> None:
        """Neighbouring frames share a fold, or hiding one would leave its twin in view."""
        teachers, run = set(self.teachers), _run_length(len(in_order))
        for position, example in enumerate(in_order):
            if example in teachers:
                example.fold = position // run % FOLDS


def split_for_fit(examples: list[Example], seed: int, paper: bool = False) -> Split:
    """Calibration comes first: 19 images reach alpha 0.05, and 100, a third of 300, reach 0.01."""
    count = len(examples)
    most_validation, most_calibration = _PAPER_LIMITS if paper else (MOST_VALIDATION, MOST_CALIBRATION)
    calibration = min(most_calibration, max(19, min(count // 3, 100), count // 5))
    validation = min(most_validation, max(10, min(count // 6, 50), count // 8))
    dealt = _deal(examples, seed)
    held_out = calibration + validation
    training = dealt[held_out:]
    # Shuffled, so that a space that takes only the first few thousand still gets them from everywhere.
    order = np.random.default_rng(seed).permutation(len(training))
    return Split([training[index] for index in order], dealt[calibration:held_out], dealt[:calibration])


def split_for_calibration(examples: list[Example], seed: int) -> Split:
    validation = min(MOST_VALIDATION, max(15, len(examples) // 5))
    dealt = _deal(examples, seed)
    return Split([], dealt[:validation], dealt[validation:])


def _deal(examples: list[Example], seed: int) -> list[Example]:
    """Reorder so that neighbours stay together in short runs, and any stretch has runs from all over the data.

    Neighbouring frames resemble each other. Dealt singly, each calibration image would have a twin in training.
    """
    run = _run_length(len(examples))
    places = (np.random.default_rng(seed).random() + np.arange(len(examples)) // run * _GOLDEN_STEP) % 1
    return [examples[index] for index in np.argsort(places, kind="stable")]


def _run_length(count: int) -> int:
    return min(_LONGEST_RUN, max(1, count // _LEAST_RUNS))
