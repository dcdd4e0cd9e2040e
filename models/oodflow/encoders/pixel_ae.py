"""An autoencoder trained on the user's images, and what can be measured in them without training."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from oodflow.config import FitConfig
from oodflow.encoders import autoencoder, photometry
from oodflow.encoders.base import Decodable, Encoder, Settings, Work, channels_of, usual_overview
from oodflow.encoders.features import Features
from oodflow.encoders.overviews import Overviews
from oodflow.inputs.frames import Frame
from oodflow.inputs.view import View
from oodflow.runtimes import cores
from oodflow.runtimes.training import Begin

LEAST_WIDTH = 14
_CODE_SIDE = 16
_IMAGES_A_FEATURE = 4
_SMALL_FRAME = 64 * 64
_ROUND_ROWS, _CACHED_THUMBNAILS = 4, 64


class PixelAeEncoder(Encoder, Decodable):
    """Its grids are the reconstruction's error. Its extras are `error`, their mean square, and `energies`."""

    batch_size = 256
    training_limit = 60_000
    learns = True

    def choose(self, training: list[Frame], plan: FitConfig, view: View) -> Settings:
        shape = [channels_of(training), _CODE_SIDE, _CODE_SIDE]
        narrowed = min(math.prod(shape), max(LEAST_WIDTH, len(training) // _IMAGES_A_FEATURE))
        height, width = (max(16, side) for side in usual_overview(training))
        return {"channels": shape[0], "shape": shape if plan.paper else [narrowed], "height": height, "width": width}

    def build(self, settings: Settings) -> None:
        super().build(settings)
        if settings["height"] * settings["width"] > _SMALL_FRAME:
            self.batch_size = 32
        self.autoencoder = autoencoder.Autoencoder(settings["channels"], settings["features"])
        self.photometer = photometry.Photometer(settings["height"], settings["width"])

    def learn(
        self, training: list[Frame], validation: list[Frame], plan: FitConfig, begin: Begin, most_steps: int | None
    ) -> None:
        seen, unseen = (
            torch.cat([self.thumbnails(frames[start : start + 1024]) for start in range(0, len(frames), 1024)])
            for frames in (training, validation)
        )
        autoencoder.train(self.autoencoder, seen, unseen, plan, begin("autoencoder"), most_steps)

    def encode(self, frames: list[Frame]) -> Features:
        return self.encode_overviews(Overviews(frames, self.device))

    def encode_overviews(self, overviews: Overviews) -> Features:
        count = len(thumbnails := self._thumbnails(overviews))
        # oneDNN compiles kernels for each size of batch, and keeps too few for all the sizes that a service sees.
        padding = -count % _ROUND_ROWS if count > _ROUND_ROWS else 0
        padded = functional.pad(thumbnails, (0,) * 7 + (padding,))
        parts = [self.autoencoder(part) for part in padded.split(_CACHED_THUMBNAILS if padded.is_cpu else len(padded))]
        codes, rebuilt = (torch.cat(each)[:count] for each in zip(*parts, strict=True))
        errors = functional.avg_pool2d((rebuilt - thumbnails).square().mean(1), 2)
        energies, measurements = self.photometer(overviews.levels(self.settings["height"], self.settings["width"]))
        extras = {"error": errors.mean((1, 2)), "energies": energies}
        return Features(codes, list(errors.sqrt()[..., None]), measurements, extras)

    def decode(self, features: Tensor) -> Tensor:
        return self.autoencoder.decode(features)

    def share(self, work: Work, rows: list[int]) -> list[Features]:
        if self.device.type == "cuda":
            return [work(rows)]
        return cores.side_by_side(work, rows, self.batch_size, self.batch_size / 12)

    def thumbnails(self, frames: list[Frame]) -> Tensor:
        return self._thumbnails(Overviews(frames, self.device))

    def _thumbnails(self, overviews: Overviews) -> Tensor:
        images = overviews.images(autoencoder.SIDE, autoencoder.SIDE)
        return photometry.luma(images) if self.settings["channels"] == 1 else images
