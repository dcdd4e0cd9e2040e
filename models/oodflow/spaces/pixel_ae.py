"""The `pixel-ae` space: an autoencoder trained on the user's images, and a profile of where their energy lies."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from oodflow import cores
from oodflow.flows.cfm import CfmDensity
from oodflow.flows.paper.straight_path import Hyperparameters
from oodflow.flows.pcf.density import PcfDensity
from oodflow.images.decode import Frame, resize
from oodflow.plan import Plan
from oodflow.scoring.signals import LIKELIHOOD, PROFILE
from oodflow.spaces import autoencoder, photometry
from oodflow.spaces.base import Decodable, Fitted, Reading, Settings, Space, channels_of, to_tensor, usual_size
from oodflow.stages import Stages

_CODE_SIDE = 16
_IMAGES_A_FEATURE = 4
_CODE_BANDS = 7
_LEARNED_ENERGIES = _CODE_BANDS + 1
_PROFILE_WIDTH = _LEARNED_ENERGIES + photometry.PROFILE_WIDTH
_LEAST_PROFILE_DEVIATION = 0.05
"""A 5% change in an energy is never remarkable, however still the camera."""
_SMALL_FRAME = 64 * 64
_ROUND_ROWS, _CACHED_THUMBNAILS = 4, 64


class PixelAeSpace(Space, Decodable):
    batch_size = 256
    training_limit = 60_000
    paper_hyperparameters = Hyperparameters(batch_size=128, epochs=100)
    heat_signal = "reconstruction"

    profile_density: CfmDensity | PcfDensity

    def __init__(self, name: str, device: torch.device, stored: Settings | None) -> None:
        super().__init__(name, device)
        if stored is not None:
            self._build(stored)

    def feature_shape(self, training: list[Frame]) -> list[int]:
        return [channels_of(training), _CODE_SIDE, _CODE_SIDE]

    def fit(self, training: list[Frame], validation: list[Frame], plan: Plan, stages: Stages) -> Fitted:
        self._build(self._settings_for(training, plan))
        resizing = self.stage(stages, "resizing", resumable=False)
        thumbnails = [self.in_batches(lambda b: (self._thumbnails(b),), f, resizing)[0] for f in (training, validation)]
        autoencoder.train(self.autoencoder, thumbnails[0], thumbnails[1], plan, self.stage(stages, "autoencoder"))
        del thumbnails

        coding = self.stage(stages, "codes", resumable=False)
        seen, unseen = (self.in_batches(lambda b: self._measure(b)[:3], f, coding) for f in (training, validation))
        self.density.fit(seen[0], unseen[0], self.stage(stages, "flow"))
        own = {} if self.paper else self._fit_profile(seen, unseen, stages)
        return Fitted(own, self.read_all(validation, self.stage(stages, "validation")))

    def encode(self, frames: list[Frame]) -> Tensor:
        return self.autoencoder.encode(self._thumbnails(frames))

    def decode(self, features: Tensor) -> Tensor:
        return self.autoencoder.decode(features)

    def read(self, frames: list[Frame]) -> Reading:
        if self.paper or self.device.type == "cuda":
            return self._read(frames)
        return Reading.joined(cores.side_by_side(self._read, frames, self.batch_size, self.batch_size / 12))

    def _read(self, frames: list[Frame]) -> Reading:
        codes, errors, photometric, measurements = self._measure(frames)
        signals = {LIKELIHOOD: self.density.log_density(codes)}
        if not self.paper:
            signals[PROFILE] = self._profile_signal(self._profile(codes, errors, photometric))
        return Reading(codes, signals | measurements, errors.sqrt())

    def _settings_for(self, frames: list[Frame], plan: Plan) -> Settings:
        shape = self.feature_shape(frames)
        narrowed = min(math.prod(shape), max(2 * _CODE_BANDS, len(frames) // _IMAGES_A_FEATURE))
        height, width = (max(16, side) for side in usual_size(frames))
        flow = self._flow_settings(shape if plan.paper else [narrowed], 2 * narrowed, plan)
        return {"channels": shape[0], **flow, "profile_hidden": 128, "height": height, "width": width}

    def _build(self, settings: Settings) -> None:
        self.settings = settings
        if settings["height"] * settings["width"] > _SMALL_FRAME:
            self.batch_size = 32
        self.autoencoder = autoencoder.Autoencoder(settings["channels"], settings["features"])
        self._build_density()
        self.photometer = photometry.Photometer(settings["height"], settings["width"])
        if "pcf" in settings:
            self.profile_density = PcfDensity(_PROFILE_WIDTH, **settings["pcf"])
        elif not self.paper:
            self.profile_density = CfmDensity(_PROFILE_WIDTH, settings["profile_hidden"])
        self.to(self.device)

    def _fit_profile(self, seen: tuple[Tensor, ...], unseen: tuple[Tensor, ...], stages: Stages) -> dict[str, Tensor]:
        """Gives the signals of the training images."""
        unseen_profile = self._profile(*unseen)
        seen_profile = _as_if_unseen(self._profile(*seen), unseen_profile)
        stage = self.stage(stages, "profile flow")
        self.profile_density.fit(seen_profile, unseen_profile, stage, _LEAST_PROFILE_DEVIATION)
        (likelihoods,) = self.in_batches(
            lambda codes: (self.density.log_density(codes),), seen[0], self.stage(stages, "likelihoods")
        )
        return {LIKELIHOOD: likelihoods, PROFILE: self._profile_signal(seen_profile)}

    def _thumbnails(self, frames: list[Frame]) -> Tensor:
        images = to_tensor(resize(frames, autoencoder.SIDE, autoencoder.SIDE), self.device)
        return photometry.luma(images) if self.settings["channels"] == 1 else images

    def _measure(self, frames: list[Frame]) -> tuple[Tensor, Tensor, Tensor, dict[str, Tensor]]:
        """The codes, the squared error on a 16 x 16 grid, the photometric energies, and the measurements."""
        thumbnails, (height, width) = self._thumbnails(frames), (self.settings[side] for side in ("height", "width"))
        # oneDNN compiles kernels for each size of batch, and keeps too few for all the sizes that a service sees.
        padding = -len(frames) % _ROUND_ROWS if len(frames) > _ROUND_ROWS else 0
        padded = functional.pad(thumbnails, (0,) * 7 + (padding,))
        parts = [self.autoencoder(part) for part in padded.split(_CACHED_THUMBNAILS if padded.is_cpu else len(padded))]
        codes, rebuilt = (torch.cat(each)[: len(frames)] for each in zip(*parts, strict=True))
        errors = functional.avg_pool2d((rebuilt - thumbnails).square().mean(1), 2)
        photometric, measurements = self.photometer(resize(frames, height, width))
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
