"""The flow's log-density of an image's features."""

from torch import Tensor

from oodflow.encoders.features import Features
from oodflow.flows.density import Density
from oodflow.runtimes.training import Begin
from oodflow.signals import kinds
from oodflow.signals.base import Signal

_BATCH = 256


class Likelihood(Signal):
    kind = kinds.LIKELIHOOD

    def fit(self, seen: Features, unseen: Features, density: Density, begin: Begin) -> Tensor:
        stage, device = begin("likelihoods"), seen.whole.device
        return stage.batches(lambda rows: {"each": density.log_density(rows)}, seen.whole, _BATCH, device)["each"]

    def read(self, features: Features, density: Density) -> Tensor:
        return density.log_density(features.whole)
