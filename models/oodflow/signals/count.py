"""Whether an image holds the usual number of each kind of part."""

import torch

from oodflow.encoders.base import Settings
from oodflow.encoders.features import Features
from oodflow.encoders.overviews import Overviews
from oodflow.runtimes.training import Tensors
from oodflow.signals import kinds
from oodflow.signals.amounts import Amounts


class Count(Amounts):
    kind = kinds.COUNT

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, settings["features"], settings["features"])

    @staticmethod
    def choose(settings: Settings, training_images: int) -> Settings | None:
        return {} if settings["detailed"] else None

    def observe(self, overviews: Overviews, found: Features) -> Tensors:
        each = [self.totals(grid.flatten(0, 1)[None]) for grid in found.grids]
        return {name: torch.cat([totals[name] for totals in each]) for name in each[0]}
