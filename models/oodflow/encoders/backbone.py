"""A pretrained vision model that transformers can load, as a source of features."""

import math
from typing import Any, Self

import torch
from torch import Tensor, nn

from oodflow.config import FitConfig
from oodflow.encoders import dinov2
from oodflow.encoders.base import Features, Files, FitContext, Inputs, unit
from oodflow.encoders.hub import Origin, Place
from oodflow.encoders.preprocessing import Preprocessing, read_preprocessing
from oodflow.encoders.pretrained import Normaliser, PretrainedConfig, PretrainedEncoder, frozen
from oodflow.errors import InputError
from oodflow.inputs.frames import Frame
from oodflow.inputs.specs import Detail, Mask, Overview
from oodflow.inputs.view import WHOLE
from oodflow.runtimes import reduced
from oodflow.runtimes.batching import stacked

DINOV2_SMALL = "facebook/dinov2-small"


class BackboneConfig(PretrainedConfig):
    preprocessing: Preprocessing
    patches: bool = False
    detail: dinov2.DetailConfig | None = None
    """For a DINOv2, which can see the frame's detail in its true shape. Any other model sees a square."""


class BackboneEncoder(PretrainedEncoder):
    """It runs no remote code and reads no pickle."""

    Config = BackboneConfig
    config: BackboneConfig
    usual_source = DINOV2_SMALL
    searchable = True

    def __init__(self, config: BackboneConfig, device: torch.device, files: Files, model: Any = None) -> None:
        super().__init__(config, device, files)
        side = config.preprocessing.side
        self.picture = Detail(config.detail.rule) if config.detail else Overview(side, side)
        if not self.is_quantised:
            model = model or self.origin.load(load_model)
            self.backbone = frozen(self._wrapped(model), config.precision, device)
            self.convert_layers(model)
        if config.patches and config.masked:
            self.mask = self._mask_spec()

    @classmethod
    def create(cls, space: str, context: FitContext, device: torch.device) -> Self:
        origin = Origin.named(space, cls.on_hub)
        model = origin.load(load_model)
        patches = cls.searchable and bool(context.view.resolution)
        config = BackboneConfig(
            shape=[0],
            preprocessing=origin.read(lambda place: read_preprocessing(place, model.config)),
            precision=context.config.precision if cls.searchable else "float32",
            patches=patches,
            detail=dinov2.DetailConfig.of(model.config, context.view) if patches else None,
            masked=bool(context.view.mask),
            **origin.identity(),
        )
        encoder = cls(config, device, origin.files, model)
        config.shape = [encoder._checked_width()]
        return encoder

    @classmethod
    def plain(cls, space: str, device: torch.device) -> Self:
        """Outside any detector: in float32, for whole images."""
        return cls.create(space, FitContext(FitConfig(), WHOLE, []), device)

    @classmethod
    def on_hub(cls, source: str) -> str:
        """The hub's name for what follows the colon in the space's name."""
        return source or cls.usual_source

    @property
    def has_patches(self) -> bool:
        return self.config.patches

    def convert_layers(self, model: Any) -> None:
        """Lay out the dense layers for the processor. For int8 they stay as they are, until they are quantised."""
        if self.config.precision in ("float32", "bfloat16"):
            reduced.convert(model, self.config.precision)

    def forward(self, inputs: Inputs) -> Features:
        embedding, patches = self.backbone(inputs[self.picture])
        if not self.has_patches:
            return Features(unit(embedding.float()))
        patches = patches.float() if self.config.detail else unit(patches.float())
        return Features(unit(embedding.float()), patches, self.visible(inputs))

    def pooled(self, frames: list[Frame]) -> Tensor:
        """The backbone's own embeddings of frames of one shape, at their own length: N x width."""
        pixels = stacked(frames, [self.picture], self.device)[self.picture]
        return self.backbone(pixels)[0]

    def example_picture(self) -> Tensor:
        detail = self.config.detail
        side = self.config.preprocessing.side
        height, width = (3 * detail.patch, 5 * detail.patch) if detail else (side, side)
        return torch.zeros((1, height, width, 3), dtype=torch.uint8)

    def _wrapped(self, model: Any) -> nn.Module:
        normaliser = Normaliser(self.config.preprocessing.mean, self.config.preprocessing.deviation)
        if self.config.detail:
            return dinov2.Blocks(model, normaliser, self.config.detail)
        return LastLayer(model, normaliser)

    def _mask_spec(self) -> Mask:
        if self.config.detail:
            return Mask(self.picture, self.config.detail.patch)
        _, patches = self.backbone(self.example_picture().to(self.device))
        return Mask(Overview(*patches.shape[1:3]))

    @torch.no_grad()
    def _checked_width(self) -> int:
        picture = self.example_picture()
        picture = torch.arange(picture.numel()).remainder(251).to(self.device, torch.uint8).view_as(picture)
        embedding, patches = self.backbone(picture)
        _, again = self.backbone(picture)
        if not torch.allclose(patches, again, rtol=1e-3, atol=1e-3):
            raise InputError(
                f"{self.origin.source} gives other features each time, as a model that masks its input at random "
                "does. Its scores would not repeat: choose another"
            )
        return int(embedding.shape[1])


class LastLayer(nn.Module):
    """A model's last layer: the embedding, N x D, and the patches, N x rows x columns x D."""

    def __init__(self, model: Any, normaliser: Normaliser) -> None:
        super().__init__()
        self.model = model
        self.normaliser = normaliser

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.model(self.normaliser(pixels)).last_hidden_state
        patches = as_grid(tokens)
        has_class_token = tokens.ndim == 3 and tokens.shape[1] > patches.shape[1] * patches.shape[2]
        return tokens[:, 0].clone() if has_class_token else patches.mean((1, 2)), patches


def as_grid(tokens: Tensor) -> Tensor:
    """A square picture's last layer as N x side x side x D, from a row of tokens or a map in either order."""
    if tokens.ndim == 3:
        side = math.isqrt(tokens.shape[1])  # class and register tokens, if any, come before the grid
        return tokens[:, -side * side :].unflatten(1, (side, side))
    channels_first = tokens.shape[2] == tokens.shape[3]
    return tokens.permute(0, 2, 3, 1) if channels_first else tokens


def load_model(place: Place) -> Any:
    import transformers  # takes seconds, and `pixel-ae` alone never needs it

    source, revision = place
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    config = transformers.AutoConfig.from_pretrained(source, revision=revision, trust_remote_code=False)
    # timm saves this argument, and transformers, which passes its own, would fail on the repeat.
    (getattr(config, "model_args", None) or {}).pop("num_classes", None)
    model = transformers.AutoModel.from_pretrained(
        source, config=config, revision=revision, trust_remote_code=False, use_safetensors=True, dtype=torch.float32
    )
    model = getattr(model, "vision_model", model)
    if model.main_input_name != "pixel_values":
        raise ValueError("it is not a vision model")
    return model
