"""How usual it is for an image's energy to lie where it does. Too little is as strange as too much."""

from collections.abc import Mapping

import torch
from torch import Tensor

from oodflow.encoders import photometry
from oodflow.encoders.base import Encoder, FitContext
from oodflow.encoders.pixel_ae import LEAST_WIDTH, PixelAeEncoder
from oodflow.flows.choice import CfmConfig, FlowConfig, PcfConfig
from oodflow.flows.whitening import Whitening
from oodflow.runtimes.training import Begin, Tensors
from oodflow.signals import kinds
from oodflow.signals.base import Encoded, ImageSignal, Observations, SignalConfig, SignalOutput

_CODE_BANDS = LEAST_WIDTH // 2
_LEARNED_ENERGIES = _CODE_BANDS + 1
_WIDTH = _LEARNED_ENERGIES + photometry.PROFILE_WIDTH
_LEAST_DEVIATION = 0.05
"""A 5% change in an energy is never remarkable, however still the camera."""


class ProfileConfig(SignalConfig):
    code_width: int
    flow: FlowConfig


class Profile(ImageSignal):
    """The density of 29 log energies: of the autoencoder's code and error, and of the image's spectrum and levels."""

    kind = kinds.PROFILE
    Config = ProfileConfig
    config: ProfileConfig
    training_limit = 60_000

    def __init__(self, config: ProfileConfig) -> None:
        super().__init__(config)
        self.whitening = Whitening(config.code_width)
        self.density = config.flow.build([_WIDTH])

    @classmethod
    def configure(cls, encoders: Mapping[str, Encoder], context: FitContext) -> list[SignalConfig]:
        flow = PcfConfig(contours=8) if context.config.density == "pcf" else CfmConfig(hidden=128)
        return [
            ProfileConfig(spaces=[space], code_width=encoder.config.width, flow=flow)
            for space, encoder in encoders.items()
            if isinstance(encoder, PixelAeEncoder)
        ]

    def observe(self, encoded: Encoded) -> Tensors:
        features = encoded.features[self.space]
        assert features.error_map is not None
        error = features.error_map.square().mean((1, 2))
        return {"code": features.embedding, "error": error, "energies": features.descriptors["energies"]}

    def fit(self, training: Observations, validation: Observations, begin: Begin) -> None:
        self.whitening.fit(training.tensors["code"], validation.tensors["code"])
        unseen = self._energies(validation.tensors)
        seen = _as_if_unseen(self._energies(training.tensors), unseen)
        self.density = self.config.flow.build([_WIDTH]).to(seen.device)
        self.density.fit(seen, unseen, begin("profile flow"), _LEAST_DEVIATION)

    def score(self, observed: Tensors, groups: Tensor | None = None) -> SignalOutput:
        """The mean of two log-densities. The flow knows the shape of the normal range, but its tails are too kind."""
        energies = self._energies(observed)
        return SignalOutput((self.density.log_density(energies) + self.density.gaussian_log_density(energies)) / 2)

    def _energies(self, observed: Tensors) -> Tensor:
        """N x 29: bands of the whitened code, the reconstruction error, then the photometric ones."""
        energy = self.whitening(observed["code"]).square()
        bands = [band.mean(1) + 0.01 for band in energy.tensor_split(_band_edges(self.config.code_width), 1)]
        learned = torch.stack([*bands, observed["error"] + photometry.ENERGY_FLOOR], 1)
        return torch.cat([learned.log(), observed["energies"]], 1)


def _band_edges(width: int) -> list[int]:
    """Bands widen towards the weak directions, and each holds at least two."""
    return [max(2 * band, round(width * (band / _CODE_BANDS) ** 2)) for band in range(1, _CODE_BANDS)]


def _as_if_unseen(seen: Tensor, unseen: Tensor) -> Tensor:
    """Give the training images' learned energies the mean and spread of held-out ones.

    The autoencoder and the whitening flatter what they were fitted on. Left so, every new image would look strange.
    """
    own = seen[:, :_LEARNED_ENERGIES]
    fresh = unseen[:, :_LEARNED_ENERGIES]
    trust = (len(fresh) - 1) / (len(fresh) + 1)
    spread = (trust * fresh.var(0) + (1 - trust) * own.var(0)).sqrt()
    moved = (own - own.mean(0)) * spread / own.std(0).clamp(min=1e-3) + fresh.mean(0)
    return torch.cat([moved, seen[:, _LEARNED_ENERGIES:]], 1)
