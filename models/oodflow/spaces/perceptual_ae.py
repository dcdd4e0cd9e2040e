"""The `perceptual-ae` space: the latent-diffusion autoencoder's code for a frame at 224 pixels, 4 x 28 x 28."""

from typing import Any

import torch
from torch import Tensor, nn

from oodflow.extras import import_extra
from oodflow.flows.paper.straight_path import Hyperparameters
from oodflow.images.decode import Frame, resize
from oodflow.spaces.base import Decodable, Settings, to_tensor
from oodflow.spaces.fixed import FixedSpace
from oodflow.spaces.hub import Origin

_LATENT_DIFFUSION = "stabilityai/sd-vae-ft-mse"
_SIDE = 224


class PerceptualAeSpace(FixedSpace, Decodable):
    paper_hyperparameters = Hyperparameters(batch_size=128, epochs=100)

    def __init__(self, name: str, device: torch.device, stored: Settings | None) -> None:
        super().__init__(name, device)
        self.batch_size = 2 if device.type == "cpu" else 16
        diffusers = import_extra("diffusers")
        diffusers.logging.set_verbosity_error()

        def load(source: str, revision: str | None) -> nn.Module:
            return diffusers.AutoencoderKL.from_pretrained(source, revision=revision, use_safetensors=True)

        origin = Origin.of(name, _LATENT_DIFFUSION, stored)
        model: Any = origin.load(load, device)
        # Its parts, and not the module, so that its weights stay out of a stored detector.
        self._encode, self._decode, self._scale = model.encode, model.decode, model.config.scaling_factor
        self.settings = origin.settings()
        if stored is not None:
            self._build(stored)

    def feature_shape(self, training: list[Frame]) -> list[int]:
        return list(self._code(training[:1]).shape[1:])

    def encode(self, frames: list[Frame]) -> Tensor:
        return self._code(frames).flatten(1)

    def decode(self, features: Tensor) -> Tensor:
        return (self._decode(features.view(-1, *self.settings["shape"]) / self._scale).sample + 1) / 2

    def _code(self, frames: list[Frame]) -> Tensor:
        """The posterior's mode: a draw from it would change the score on every call."""
        images = to_tensor(resize(frames, _SIDE, _SIDE), self.device)
        return self._encode(2 * images - 1).latent_dist.mode() * self._scale
