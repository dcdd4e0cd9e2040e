"""How usual it is for an image's energy to lie where it does. Too little is as strange as too much."""

import torch
from torch import Tensor

from oodflow.encoders import photometry
from oodflow.encoders.base import Settings
from oodflow.encoders.features import Features
from oodflow.encoders.pixel_ae import LEAST_WIDTH
from oodflow.flows.cfm import CfmDensity
from oodflow.flows.density import Density
from oodflow.flows.pcf.density import PcfDensity
from oodflow.runtimes.training import Begin
from oodflow.signals import kinds
from oodflow.signals.base import Signal

_CODE_BANDS = LEAST_WIDTH // 2
_LEARNED_ENERGIES = _CODE_BANDS + 1
_WIDTH = _LEARNED_ENERGIES + photometry.PROFILE_WIDTH
_LEAST_DEVIATION = 0.05
"""A 5% change in an energy is never remarkable, however still the camera."""


class Profile(Signal):
    kind = kinds.PROFILE

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.density: CfmDensity | PcfDensity = (
            PcfDensity(_WIDTH, **settings["pcf"])
            if "pcf" in settings
            else CfmDensity(_WIDTH, settings["profile_hidden"])
        )

    @staticmethod
    def choose(settings: Settings, training_images: int) -> Settings:
        return {"profile_hidden": 128}

    def fit(self, seen: Features, unseen: Features, density: Density, begin: Begin) -> Tensor:
        unseen_energies = _energies(unseen, density)
        seen_energies = _as_if_unseen(_energies(seen, density), unseen_energies)
        self.density.fit(seen_energies, unseen_energies, begin("profile flow"), _LEAST_DEVIATION)
        return self._usualness(seen_energies)

    def read(self, features: Features, density: Density) -> Tensor:
        return self._usualness(_energies(features, density))

    def _usualness(self, energies: Tensor) -> Tensor:
        """The mean of two log-densities. The flow knows the shape of the normal range, but its tails are too kind."""
        return (self.density.log_density(energies) + self.density.gaussian_log_density(energies)) / 2


def _energies(features: Features, density: Density) -> Tensor:
    """N x 29 log energies: bands of the whitened code, the reconstruction error, then the photometric ones."""
    energy = density.whitening(features.whole).square()
    bands = [band.mean(1) + 0.01 for band in energy.tensor_split(_band_edges(energy.shape[1]), 1)]
    learned = torch.stack([*bands, features.extras["error"] + photometry.ENERGY_FLOOR], 1)
    return torch.cat([learned.log(), features.extras["energies"]], 1)


def _band_edges(width: int) -> list[int]:
    """Bands widen towards the weak directions, and each holds at least two."""
    return [max(2 * band, round(width * (band / _CODE_BANDS) ** 2)) for band in range(1, _CODE_BANDS)]


def _as_if_unseen(seen: Tensor, unseen: Tensor) -> Tensor:
    """Give the training images' learned energies the mean and spread of held-out ones.

    The autoencoder and the whitening flatter what they were fitted on. Left so, every new image would look strange.
    """
    own, fresh = seen[:, :_LEARNED_ENERGIES], unseen[:, :_LEARNED_ENERGIES]
    trust = (len(fresh) - 1) / (len(fresh) + 1)
    spread = (trust * fresh.var(0) + (1 - trust) * own.var(0)).sqrt()
    moved = (own - own.mean(0)) * spread / own.std(0).clamp(min=1e-3) + fresh.mean(0)
    return torch.cat([moved, seen[:, _LEARNED_ENERGIES:]], 1)
