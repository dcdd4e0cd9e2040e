"""An autoencoder trained on the user's images, and what can be measured in them without training."""

import math
from collections.abc import Iterable
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from oodflow.config import FitConfig
from oodflow.encoders import autoencoder, photometry
from oodflow.encoders.base import (
    Decodable,
    Encoder,
    EncoderConfig,
    Features,
    Files,
    FitContext,
    Inputs,
    as_images,
    usual_overview,
)
from oodflow.inputs.frames import Frame
from oodflow.inputs.specs import InputSpec, Overview
from oodflow.runtimes.batching import stacked
from oodflow.runtimes.training import Begin

LEAST_WIDTH = 14
THUMBNAIL = Overview(autoencoder.SIDE, autoencoder.SIDE)
_CODE_SIDE = 16
_IMAGES_A_FEATURE = 4
_LEAST_MEASURED_SIDE = 16
_CACHED_PIXELS = 2**19
_ROUND_ROWS = 4


class PixelAeConfig(EncoderConfig):
    channels: int
    measured_size: tuple[int, int]
    """The height and width at which a frame's spectrum and noise are measured."""


class PixelAeEncoder(Encoder, Decodable):
    Config = PixelAeConfig
    config: PixelAeConfig
    training_limit = 60_000
    learns = True
    exportable = True

    def __init__(self, config: PixelAeConfig, device: torch.device, files: Files) -> None:
        super().__init__(config, device, files)
        self.measured = Overview(*config.measured_size)
        self.autoencoder = autoencoder.Autoencoder(config.channels, config.width)
        self.photometer = photometry.Photometer(*config.measured_size)
        self.to(device)

    @classmethod
    def create(cls, space: str, context: FitContext, device: torch.device) -> Self:
        shape = [context.channels, _CODE_SIDE, _CODE_SIDE]
        narrowed = min(math.prod(shape), max(LEAST_WIDTH, len(context.frames) // _IMAGES_A_FEATURE))
        height, width = (max(_LEAST_MEASURED_SIDE, side) for side in usual_overview(context.frames))
        config = PixelAeConfig(
            shape=shape if context.config.settings.full_code else [narrowed],
            channels=shape[0],
            measured_size=(height, width),
        )
        return cls(config, device, {})

    @property
    def inputs(self) -> list[InputSpec]:
        return [THUMBNAIL, self.measured]

    @property
    def cpu_batch_size(self) -> int:
        return max(_ROUND_ROWS, min(128, _CACHED_PIXELS // math.prod(self.config.measured_size)))

    def learn(
        self, training: list[Frame], validation: list[Frame], config: FitConfig, begin: Begin, most_steps: int | None
    ) -> None:
        device = self.autoencoder.mean.device
        self.autoencoder = autoencoder.Autoencoder(self.config.channels, self.config.width).to(device)
        seen = self.thumbnails(training)
        unseen = self.thumbnails(validation)
        autoencoder.train(self.autoencoder, seen, unseen, config, begin("autoencoder"), most_steps)

    def forward(self, inputs: Inputs) -> Features:
        thumbnails = self._in_own_channels(inputs[THUMBNAIL])
        count = len(thumbnails)
        # oneDNN compiles kernels for each size of batch, and keeps too few for all the sizes that a service sees.
        padding = -count % _ROUND_ROWS if count > _ROUND_ROWS else 0
        codes, rebuilt = self.autoencoder(torch.cat([thumbnails, thumbnails[:padding]]))
        errors = functional.avg_pool2d((rebuilt[:count] - thumbnails).square().mean(1), 2)
        energies, measurements = self.photometer(inputs[self.measured])
        return Features(
            codes[:count], error_map=errors.sqrt(), measurements=measurements, descriptors={"energies": energies}
        )

    def decode(self, embeddings: Tensor) -> Tensor:
        return self.autoencoder.decode(embeddings)

    def thumbnails(self, frames: list[Frame]) -> Tensor:
        """N x channels x 32 x 32, in [0, 1]."""
        levels = stacked(frames, [THUMBNAIL], self.autoencoder.mean.device)[THUMBNAIL]
        return torch.cat([self._in_own_channels(part) for part in levels.split(1024)])

    def _in_own_channels(self, levels: Tensor) -> Tensor:
        images = as_images(levels)
        return photometry.luma(images) if self.config.channels == 1 else images


def mean_picture_of(encoders: Iterable[Encoder]) -> np.ndarray | None:
    """The mean of the training images as a small grey square, if one of the encoders keeps it."""
    for encoder in encoders:
        if isinstance(encoder, PixelAeEncoder):
            return encoder.autoencoder.mean.mean(0).cpu().numpy()
    return None
