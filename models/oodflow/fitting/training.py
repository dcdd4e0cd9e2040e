"""Training one space."""

from dataclasses import dataclass

import torch
from torch import Tensor

from oodflow.encoders.features import Features
from oodflow.fitting import observing
from oodflow.fitting.sample import Example
from oodflow.fitting.split import Split
from oodflow.images.view import View
from oodflow.plan import PRESETS, Plan
from oodflow.runtimes.training import Begin, Stage, Tensors
from oodflow.signals.bank import Bank
from oodflow.spaces.space import Space


@dataclass
class Trained:
    training: dict[str, Tensor]
    """The signals of its training images, which the models flatter."""
    validation: Features


def training_set(space: Space, split: Split, plan: Plan) -> list[Example]:
    return split.training if plan.paper else split.training[: space.encoder.training_limit]


def train(space: Space, view: View, split: Split, plan: Plan, begin: Begin) -> Trained:
    training = training_set(space, split, plan)
    space.encoder.learn([each.frame for each in training], [each.frame for each in split.validation], plan, begin)
    teachers = split.teachers if view.resolution and space.encoder.has_patches else []
    parts = []
    if rest := training[len(teachers) :]:  # before there is a bank to search
        parts.append(_without_grids(observing.read(space, view, rest, begin("features"), signals=False)))
    if teachers:
        parts.insert(0, _teach_bank(space, view, teachers, plan, begin("patches"))[: len(training)])
    seen = Features.joined(parts)
    unseen = observing.read(space, view, split.validation, begin("validation"), signals=False)
    if space.bank:
        distances = torch.cat([grid.flatten() for grid in unseen.grids])
        space.bank.standardise(distances[~distances.isnan()])
    space.density.fit(seen.whole, unseen.whole, begin("flow"))
    own = (
        {}
        if plan.paper
        else {name: signal.fit(seen, unseen, space.density, begin) for name, signal in space.each_signal().items()}
    )

    def judge(rows: range) -> Tensors:
        return space.with_signals(unseen[rows.start : rows.stop]).values

    unseen.values = begin("validation").batches(judge, range(len(unseen)), space.rows_a_batch(view), space.device)
    return Trained(own, unseen)


def _teach_bank(space: Space, view: View, teachers: list[Example], plan: Plan, stage: Stage) -> Features:
    """Gives their features as a whole."""
    offered, folds = observing.offer(space, view, teachers, stage), [example.fold for example in teachers]
    space.adopt(Bank.of([grid[0] for grid in offered.grids], folds, PRESETS[plan.preset].stored_patches))
    return _without_grids(offered)


def _without_grids(features: Features) -> Features:
    features.grids = []
    return features
