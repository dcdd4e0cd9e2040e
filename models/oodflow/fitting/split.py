"""Dealing images into training, validation and calibration sets."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from oodflow.config import FitConfig
from oodflow.fitting.sample import Example, is_footage
from oodflow.recipes import RECIPES

FOLDS = 5
PLAIN_FROM = 300
"""With fewer images, a third of them would not reach alpha 0.01."""
LEAST_CROSSED = 10
LEAST_PLAIN = 50
_MOST_CROSSED_FRAMES = 1000
_GOLDEN_STEP = 0.6180339887498949
_LEAST_RUNS = 150
_RUNS_OF_FOOTAGE = 20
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
    def calibrated(self) -> list[Example]:
        """The calibration images of all rounds."""
        return [example for each in self.rounds for example in each.calibration]

    @property
    def held_out(self) -> list[Example]:
        """Those that some round scores without having trained on them."""
        return self.calibrated if self.others else self.calibration + self.validation

    def assign_groups(self, in_order: list[Example]) -> None:
        """Neighbouring frames and doubtful copies share a group, or hiding one would leave its twin in view."""
        if self.others and is_footage(in_order):
            for fold, each in enumerate(self.rounds):
                for example in each.calibration:
                    example.group = fold
                    example.fold = fold
            return
        runs = _runs(in_order)
        for example, run in zip(in_order, runs, strict=True):
            example.group = int(run)
            example.fold = int(run % FOLDS)
        for fold, each in enumerate(self.rounds if self.others else []):
            for example in each.calibration:
                example.fold = fold


def may_cross(config: FitConfig) -> bool:
    """The other flows take too long to be trained five times."""
    return not config.settings.likelihood_only and config.density == "cfm"


def split_for_fit(examples: list[Example], config: FitConfig) -> Split:
    count = len(examples)
    dealt = _deal(examples, config.seed)
    if is_footage(examples) and count <= _MOST_CROSSED_FRAMES and may_cross(config):
        return _crossed(examples)  # each fifth of the video is as new to the others as what is filmed later
    if count < PLAIN_FROM and may_cross(config):
        return _crossed(dealt)
    # Calibration comes first: 19 images reach alpha 0.05, and 100 reach 0.01.
    calibration = min(config.settings.most_calibration, max(19, min(count // 3, 100), count // 5))
    validation = min(config.settings.most_validation, max(10, min(count // 6, 50), count // 8))
    first = _between_scenes(dealt, calibration)
    second = _between_scenes(dealt, first + validation)
    training = dealt[second:]
    # Shuffled, so that a space that takes only the first few thousand still gets them from everywhere.
    order = np.random.default_rng(config.seed).permutation(len(training))
    return Split([training[index] for index in order], dealt[first:second], dealt[:first])


def split_for_calibration(examples: list[Example], seed: int) -> Split:
    """Nothing is trained, so all are calibration images, up to a limit on what a detector keeps."""
    return Split([], [], _deal(examples, seed)[: 4 * RECIPES["fast"].most_calibration])


def _crossed(dealt: list[Example]) -> Split:
    edges = [_between_scenes(dealt, len(dealt) * fold // FOLDS) for fold in range(FOLDS + 1)]
    folds = [dealt[start:end] for start, end in pairwise(edges)]
    turns = (folds[first:] + folds[:first] for first in range(FOLDS))
    kept, *others = (
        Split([example for fold in training for example in fold], validation, calibration)
        for calibration, validation, *training in turns
    )
    kept.others = others
    return kept


def _between_scenes(dealt: list[Example], index: int) -> int:
    """The first place from `index` on at which a cut parts no doubtful copies."""
    while 0 < index < len(dealt) and dealt[index].scene is not None and dealt[index].scene == dealt[index - 1].scene:
        index += 1
    return index


def _deal(examples: list[Example], seed: int) -> list[Example]:
    """Reorder so that neighbours stay together in short runs, and any stretch has runs from all over the data.

    Neighbouring frames resemble each other. Dealt singly, each calibration image would have a twin in training.
    """
    places = (np.random.default_rng(seed).random() + _runs(examples) * _GOLDEN_STEP) % 1
    scenes = [-1 if example.scene is None else example.scene for example in examples]
    return [examples[index] for index in np.lexsort((scenes, places))]


def _runs(examples: list[Example]) -> np.ndarray:
    """The number of each image's run. Doubtful copies join the run of the first of them."""
    if is_footage(examples):
        length = max(1, len(examples) // _RUNS_OF_FOOTAGE)
    else:
        length = min(_LONGEST_RUN, max(1, len(examples) // _LEAST_RUNS))
    first_positions: dict[int, int] = {}
    positions = [
        position if example.scene is None else first_positions.setdefault(example.scene, position)
        for position, example in enumerate(examples)
    ]
    return np.array(positions) // length
