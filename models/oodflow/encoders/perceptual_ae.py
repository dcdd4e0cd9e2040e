"""The latent-diffusion autoencoder's code for a frame at 224 pixels, 4 x 28 x 28."""

import warnings
from typing import Any, Self

import torch
from torch import Tensor

from oodflow.encoders.base import Decodable, Encoder, Features, Files, FitContext, Inputs, as_images
from oodflow.encoders.hub import Origin, Place
from oodflow.encoders.pretrained import PretrainedConfig, frozen
from oodflow.extras import import_extra
from oodflow.inputs.specs import InputSpec, Overview

_LATENT_DIFFUSION = "stabilityai/sd-vae-ft-mse"
_PICTURE = Overview(224, 224)


class PerceptualAeEncoder(Encoder, Decodable):
    Config = PretrainedConfig
    backbone: Any

    def __init__(self, config: PretrainedConfig, device: torch.device, files: Files, model: Any = None) -> None:
        super().__init__(config, device, files)
        import_extra("diffusers", "research")
        self._origin = Origin(config.source, config.revision, config.weights_sha256, files)
        self.backbone = frozen(model or self._origin.load(_load), "float32", device)

    @classmethod
    def create(cls, space: str, context: FitContext, device: torch.device) -> Self:
        import_extra("diffusers", "research")
        origin = Origin.named(space, lambda source: source or _LATENT_DIFFUSION)
        model = origin.load(_load)
        side = _PICTURE.height // 2 ** (len(model.config.block_out_channels) - 1)
        config = PretrainedConfig(shape=[model.config.latent_channels, side, side], **origin.identity())
        return cls(config, device, origin.files, model)

    @property
    def inputs(self) -> list[InputSpec]:
        return [_PICTURE]

    @property
    def cpu_batch_size(self) -> int:
        return 1

    def standalone_files(self) -> Files:
        return self._origin.model_files()

    def forward(self, inputs: Inputs) -> Features:
        """The posterior's mode: a draw from it would change the score on every call."""
        code = self.backbone.encode(2 * as_images(inputs[_PICTURE]) - 1).latent_dist.mode()
        return Features(code.flatten(1) * self.backbone.config.scaling_factor)

    def decode(self, embeddings: Tensor) -> Tensor:
        code = embeddings.view(-1, *self.config.shape) / self.backbone.config.scaling_factor
        return (self.backbone.decode(code).sample + 1) / 2


def _load(place: Place) -> Any:
    diffusers = import_extra("diffusers", "research")
    diffusers.logging.set_verbosity_error()
    with warnings.catch_warnings(action="ignore"):  # of how diffusers calls the hub, which users cannot change
        return diffusers.AutoencoderKL.from_pretrained(place.source, revision=place.revision, use_safetensors=True)
