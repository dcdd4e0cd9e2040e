"""The `pixel-ae` space: an autoencoder trained on the user's images, and a profile of where their energy lies."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from oodflow.flows.cfm import CfmDensity
from oodflow.images.decode import Frame, resize
from oodflow.progress import Progress
from oodflow.scoring.signals import LIKELIHOOD, PROFILE
from oodflow.spaces import autoencoder, photometry
from oodflow.spaces.base import Fitted, Reading, Settings, Space, to_tensor

_GREY_WIDTH, _COLOUR_WIDTH = 256, 768
_IMAGES_A_FEATURE = 4
_CODE_BANDS = 7
_LEARNED_ENERGIES = _CODE_BANDS + 1
_LEAST_PROFILE_DEVIATION = 0.05
"""A 5% change in an energy is never remarkable, however still the camera."""
_GREY_LEVELS = 1.0
_SMALL_FRAME = 64 * 64


class PixelAeSpace(Space):
    batch_size = 256
    training_limit = 60_000
    heat_signal = "reconstruction"

    def __init__(self, name: str, device: torch.device, stored: Settings | None) -> None:
        super().__init__(name, device)
        if stored is not None:
            self._build(stored)

    def fit(self, training: list[Frame], validation: list[Frame], epochs: int | None, progress: Progress) -> Fitted:
        self._build(_settings_for(training))
        thumbnails = [
            self.in_batches(lambda batch: (self._thumbnails(batch),), frames, self.stage(progress, "resizing"))[0]
            for frames in (training, validation)
        ]
        autoencoder.train(self.autoencoder, thumbnails[0], thumbnails[1], epochs, self.stage(progress, "autoencoder"))
        del thumbnails

        measure = partial(self.in_batches, lambda batch: self._measure(batch)[:3], report=self.stage(progress, "codes"))
        seen, unseen = measure(training), measure(validation)
        self.density.fit(seen[0], unseen[0], self.stage(progress, "flow"))
        unseen_profile = self._profile(*unseen)
        seen_profile = _as_if_unseen(self._profile(*seen), unseen_profile)
        self.profile_density.fit(
            seen_profile, unseen_profile, self.stage(progress, "profile flow"), _LEAST_PROFILE_DEVIATION
        )

        (likelihoods,) = self.in_batches(
            lambda codes: (self.density.log_density(codes),), seen[0], self.stage(progress, "likelihoods")
        )
        own = {LIKELIHOOD: likelihoods, PROFILE: self._profile_signal(seen_profile)}
        return Fitted(own, self.read_all(validation, self.stage(progress, "validation")))

    def read(self, frames: list[Frame]) -> Reading:
        codes, errors, photometric, measurements = self._measure(frames)
        signals = {
            LIKELIHOOD: self.density.log_density(codes),
            PROFILE: self._profile_signal(self._profile(codes, errors, photometric)),
        }
        return Reading(codes, signals | measurements, errors.sqrt())

    def _build(self, settings: Settings) -> None:
        self.settings = settings
        self.autoencoder = autoencoder.Autoencoder(settings["channels"], settings["features"])
        self.density = CfmDensity(settings["features"], settings["hidden"])
        self.photometer = photometry.Photometer(settings["height"], settings["width"])
        self.profile_density = CfmDensity(_LEARNED_ENERGIES + photometry.PROFILE_WIDTH, settings["profile_hidden"])
        if settings["height"] * settings["width"] > _SMALL_FRAME:
            self.batch_size = 32
        self.to(self.device)

    def _thumbnails(self, frames: list[Frame]) -> Tensor:
        images = to_tensor(resize(frames, autoencoder.SIDE, autoencoder.SIDE), self.device)
        return photometry.luma(images) if self.settings["channels"] == 1 else images

    def _measure(self, frames: list[Frame]) -> tuple[Tensor, Tensor, Tensor, dict[str, Tensor]]:
        """The codes, the squared error on a 16 x 16 grid, the photometric energies, and the measurements."""
        thumbnails = self._thumbnails(frames)
        codes, rebuilt = self.autoencoder(thumbnails)
        errors = functional.avg_pool2d((rebuilt - thumbnails).square().mean(1), 2)
        images = to_tensor(resize(frames, self.settings["height"], self.settings["width"]), self.device)
        photometric, measurements = self.photometer(images)
        return codes, errors, photometric, measurements

    def _profile(self, codes: Tensor, errors: Tensor, photometric: Tensor) -> Tensor:
        """N x 29 log energies: bands of the whitened code, the reconstruction error, then the photometric ones."""
        energy = self.density.whitening(codes).square()
        bands = [band.mean(1) + 0.01 for band in energy.tensor_split(_band_edges(codes.shape[1]), 1)]
        learned = torch.stack([*bands, errors.mean((1, 2)) + photometry.ENERGY_FLOOR], 1)
        return torch.cat([learned.log(), photometric], 1)

    def _profile_signal(self, profile: Tensor) -> Tensor:
        """The mean of two log-densities. The flow knows the shape of the normal range, but its tails are too kind."""
        return (self.profile_density.log_density(profile) + self.profile_density.gaussian_log_density(profile)) / 2


def _settings_for(frames: list[Frame]) -> Settings:
    sample = frames[:2000]
    coloured = np.mean([np.ptp(frame, axis=2).mean() > _GREY_LEVELS for frame in sample]) > 0.01
    features = min(_COLOUR_WIDTH if coloured else _GREY_WIDTH, max(2 * _CODE_BANDS, len(frames) // _IMAGES_A_FEATURE))
    height, width = (max(16, int(side)) for side in np.median([frame.shape[:2] for frame in sample], axis=0))
    return {
        "channels": 3 if coloured else 1,
        "features": features,
        "hidden": min(512, max(64, 2 * features)),
        "profile_hidden": 128,
        "height": height,
        "width": width,
    }


def _band_edges(width: int) -> list[int]:
    """Bands widen towards the weak directions, and each holds at least two."""
    return [max(2 * band, round(width * (band / _CODE_BANDS) ** 2)) for band in range(1, _CODE_BANDS)]


def _as_if_unseen(seen: Tensor, unseen: Tensor) -> Tensor:
    """Give the training images' learned energies the mean and spread of held-out ones.

    The autoencoder and the whitening flatter what they were fitted on. Left so, every new image would look strange.
    """
    own, fresh = seen[:, :_LEARNED_ENERGIES], unseen[:, :_LEARNED_ENERGIES]
    moved = (own - own.mean(0)) * fresh.std(0) / own.std(0).clamp(min=1e-3) + fresh.mean(0)
    return torch.cat([moved, seen[:, _LEARNED_ENERGIES:]], 1)
