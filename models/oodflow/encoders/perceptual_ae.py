"""The latent-diffusion autoencoder's code for a frame at 224 pixels, 4 x 28 x 28."""

import warnings

import torch
from torch import Tensor, nn

from oodflow.config import FitConfig
from oodflow.encoders.base import Decodable, Encoder, Files, Settings
from oodflow.encoders.features import Features
from oodflow.encoders.hub import Origin, Place
from oodflow.encoders.overviews import Overviews
from oodflow.extras import import_extra
from oodflow.inputs.frames import Frame
from oodflow.inputs.view import View

_LATENT_DIFFUSION = "stabilityai/sd-vae-ft-mse"
_SIDE = 224


class PerceptualAeEncoder(Encoder, Decodable):
    def __init__(self, name: str, device: torch.device, stored: Settings | None, files: Files | None = None) -> None:
        super().__init__(name, device, stored, files)
        self.batch_size = 2 if device.type == "cpu" else 16
        diffusers = import_extra("diffusers", "research")
        diffusers.logging.set_verbosity_error()

        def load(place: Place) -> nn.Module:
            with warnings.catch_warnings(action="ignore"):  # of how diffusers calls the hub, which users cannot change
                return diffusers.AutoencoderKL.from_pretrained(
                    place.source, revision=place.revision, use_safetensors=True
                )

        self._origin = Origin.of(name, lambda source: source or _LATENT_DIFFUSION, stored, self.files)
        model = self._origin.load(load).eval().requires_grad_(False).to(device)
        # Its parts, and not the module, so that its weights stay out of a stored detector.
        self._encode, self._decode, self._scale = model.encode, model.decode, model.config.scaling_factor

    def choose(self, training: list[Frame], plan: FitConfig, view: View) -> Settings:
        return self._origin.settings() | {"shape": list(self._code(training[:1]).shape[1:])}

    def standalone_files(self) -> Files:
        return self._origin.model_files()

    def encode(self, frames: list[Frame]) -> Features:
        return Features(self._code(frames).flatten(1))

    def decode(self, features: Tensor) -> Tensor:
        return (self._decode(features.view(-1, *self.settings["shape"]) / self._scale).sample + 1) / 2

    def _code(self, frames: list[Frame]) -> Tensor:
        """The posterior's mode: a draw from it would change the score on every call."""
        images = Overviews(frames, self.device).images(_SIDE, _SIDE)
        return self._encode(2 * images - 1).latent_dist.mode() * self._scale
