"""Training one space, and reading in it the images that it did not learn from."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from oodflow.config import PRESETS, FitConfig
from oodflow.encoders.features import Features
from oodflow.fitting import observing
from oodflow.fitting.sample import Example
from oodflow.fitting.split import Split
from oodflow.inputs.view import View
from oodflow.runtimes.training import Begin, Tensors
from oodflow.signals.bank import Bank
from oodflow.signals.kinds import LIKELIHOOD
from oodflow.spaces.space import Space

_MOST_STEPS_A_ROUND = 60
_MOST_OBSERVED = 8000
"""Of the training images. What signals observe takes more memory than the features, and more would teach no more."""


@dataclass
class Trained:
    calibration: Features
    flow_gain: float
    validation: Features | None = None
    """Images that take turns all count as calibration."""
    training: dict[str, Tensor] = field(default_factory=dict)
    """The signals of its training images, which the models flatter."""
    suspects: list[Example] = field(default_factory=list)
    """Their strangest patches were kept out of the bank."""


def training_set(space: Space, split: Split, plan: FitConfig) -> list[Example]:
    return split.training if plan.paper else split.training[: space.encoder.training_limit]


def flow_gain(space: Space, held_out: Features) -> float:
    return float((held_out.values[LIKELIHOOD.name] - space.density.gaussian_log_density(held_out.whole)).mean())


@dataclass
class Training:
    space: Space
    view: View
    split: Split
    plan: FitConfig
    begin: Begin

    def run(self) -> Trained:
        teachers = self.split.teachers if self.view.resolution and self.space.encoder.has_patches else []
        offered, suspects = self._teach_bank(teachers) if teachers else (None, [])
        trained = self._in_turns() if self.split.others else self._once(offered)
        trained.suspects = suspects
        return trained

    def _once(self, offered: Features | None) -> Trained:
        training, validation = training_set(self.space, self.split, self.plan), self.split.validation
        self._learn(training, validation)
        parts = [] if offered is None else [offered[: len(training)]]
        for end, observed in ((_MOST_OBSERVED, True), (len(training), False)):
            if rest := training[sum(map(len, parts)) : end]:
                parts.append(observing.learn_from(self.space, self.view, rest, self.begin("features"), observed))
        unseen = self._unjudged(validation, "validation")
        own = self._fit(Features.joined(parts), unseen)
        unseen = self._judged(unseen, "validation")
        calibration = observing.read(self.space, self.view, self.split.calibration, self.begin("calibration"))
        return Trained(calibration, flow_gain(self.space, calibration), unseen, own)

    def _in_turns(self) -> Trained:
        """Each fold is read by models that saw none of it. The last round's models are the ones kept."""
        everyone, learns = self.split.everyone, self.space.encoder.learns
        rows = {example: row for row, example in enumerate(everyone)}
        found, tested, levels, gains = None, [], [], []
        for each in self.split.rounds:
            self.space.forget()
            if learns or found is None:
                self._learn(each.training, each.validation, _MOST_STEPS_A_ROUND)
                found = self._unjudged(everyone, "features")
            seen, unseen, test = (
                found[[rows[example] for example in examples]]
                for examples in (each.training, each.validation, each.calibration)
            )
            self._fit(seen, unseen)
            tested.append(self._judged(test, "calibration"))
            gains.append(flow_gain(self.space, tested[-1]))
            levels.append(self.space.density.log_density(unseen.whole).median() if learns else torch.zeros(()))
        for test, level in zip(tested, levels, strict=True):  # each autoencoder's code has a scale of its own
            test.values[LIKELIHOOD.name] = test.values[LIKELIHOOD.name] - level + levels[-1]
        return Trained(Features.joined(tested), sum(gains) / len(gains))

    def _teach_bank(self, teachers: list[Example]) -> tuple[Features, list[Example]]:
        offered = observing.offer(self.space, self.view, teachers, self.begin("patches"))
        patches, folds = [grid[0] for grid in offered.grids], [example.fold for example in teachers]
        bank, suspects = Bank.of(patches, folds, PRESETS[self.plan.preset].bank)
        self.space.adopt(bank)
        offered.grids = []
        return offered, [teachers[row] for row in suspects]

    def _learn(self, training: list[Example], validation: list[Example], most_steps: int | None = None) -> None:
        seen, unseen = ([example.frame for example in examples] for examples in (training, validation))
        self.space.encoder.learn(seen, unseen, self.plan, self.begin, most_steps)

    def _unjudged(self, held_out: list[Example], what: str) -> Features:
        found = observing.read(self.space, self.view, held_out, self.begin(what), signals=False)
        if self.space.bank:
            distances = torch.cat([grid.flatten() for grid in found.grids])
            self.space.bank.standardise(distances[~distances.isnan()])
        return found

    def _fit(self, seen: Features, unseen: Features) -> dict[str, Tensor]:
        density = self.space.density
        density.fit(seen.whole, unseen.whole, self.begin("flow"))
        signals = {} if self.plan.paper else self.space.each_signal()
        return {name: signal.fit(seen, unseen, density, self.begin) for name, signal in signals.items()}

    def _judged(self, found: Features, what: str) -> Features:
        def judge(rows: range) -> Tensors:
            return self.space.with_signals(found[rows.start : rows.stop]).values

        size = self.space.rows_a_batch(self.view)
        found.values = self.begin(what).batches(judge, range(len(found)), size, self.space.device)
        return found
