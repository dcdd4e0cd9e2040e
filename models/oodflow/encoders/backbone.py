"""A pretrained vision model that transformers can load, as a source of features."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from oodflow.config import PRESETS, FitConfig
from oodflow.encoders.base import Files, Settings
from oodflow.encoders.features import Features
from oodflow.encoders.hub import Place
from oodflow.encoders.pretrained import (
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    INT8_GRAPH,
    Normaliser,
    PretrainedEncoder,
    joined_layers,
    precision_settings,
    unit,
)
from oodflow.errors import InputError
from oodflow.inputs.frames import Frame, resized, stretched, with_area
from oodflow.inputs.view import View
from oodflow.runtimes import reduced
from oodflow.runtimes.network import Runtime

DINOV2_SMALL = "facebook/dinov2-small"
_DEFAULT_SIDE = 224
_ANY_SHAPE = ("dinov2", "dinov2_with_registers")
_LARGEST_SIDE = 518
"""The largest that DINOv2 was trained at. Attention spans the picture, so tiles of it would have seams."""
_DEPTHS = (1 / 3, 2 / 3, 1)
_MOST_STRETCH = 16


class BackboneEncoder(PretrainedEncoder):
    """Runs no remote code and reads no pickle. DINOv2 sees a frame's detail; any other model sees it as a square."""

    has_patches = True
    patch_say = 1.3
    usual_source = DINOV2_SMALL

    def __init__(self, name: str, device: torch.device, stored: Settings | None, files: Files | None = None) -> None:
        super().__init__(name, device, stored, files)
        self.runtime = Runtime(self._network, device)
        if stored and INT8_GRAPH in self.files:
            self._input, self._patch = stored["input"], stored.get("patch", 0)
            return

        def load(place: Place) -> nn.Module:
            model = _load(place)
            # A detector without this setting was fitted with what the older file alone says, and must keep to that.
            self._input = (stored or {}).get("input") or _input_of(place, model.config, older_file=bool(stored))
            return model

        self._config = (model := self.origin.load(load)).config
        self._patch = getattr(self._config, "patch_size", 0)
        self._unrun = [self.wrapped(model, Normaliser(self._input["mean"], self._input["deviation"]))]

    def wrapped(self, model: Any, normaliser: Normaliser) -> "Tokens":
        return Tokens(model, normaliser)

    def choose(self, training: list[Frame], plan: FitConfig, view: View) -> Settings:
        (whole, first), (_, again) = (self.as_squares(training[:1]) for _ in range(2))
        if not torch.allclose(first, again, rtol=1e-3, atol=1e-3):
            raise InputError(
                f"{self.origin.source} gives other features each time, as a model that masks its input at random "
                "does. Its scores would not repeat: choose another"
            )
        settings = self.origin.settings() | {"shape": list(whole.shape[1:]), "input": self._input}
        if self.has_patches:
            settings |= precision_settings(plan.precision)
        if self.has_patches and view.resolution and self._config.model_type in _ANY_SHAPE:
            preset = PRESETS[plan.preset]
            side = preset.backbone_side * (math.sqrt(view.detail_area) / preset.side if plan.resolution else 1)
            settings |= {"side": round(min(side, _LARGEST_SIDE)), "patch": self._patch}
            settings["blocks"] = sorted({math.ceil(depth * self._config.num_hidden_layers) for depth in _DEPTHS})
        return settings

    def build(self, settings: Settings) -> None:
        super().build(settings)
        if self.runtime.graph is None:
            network = cast(Tokens, self.runtime.network)
            network.blocks = settings.get("blocks", [])
            if "runtime" not in settings:
                reduced.convert(network.model, settings.get("precision", "float32"))

    def encode(self, frames: list[Frame]) -> Features:
        if "blocks" not in self.settings:
            return self.features_of(self.as_squares(frames))
        return Features.joined([self.features_of(self.runtime(next(self.pictures(frame)))) for frame in frames])

    def features_of(self, outputs: Sequence[Tensor]) -> Features:
        whole, patches = outputs
        return Features(unit(whole), list(patches if "blocks" in self.settings else unit(patches)))

    def as_squares(self, frames: list[Frame]) -> tuple[Tensor, ...]:
        """The last layer: for the whole frame, N x D, and for its patches, N x rows x columns x D."""
        return self.runtime(stretched(frames, self.square_side, self.square_side))

    @property
    def square_side(self) -> int:
        return int(self._input["side"])

    @property
    def detail_rule(self) -> tuple[int, int, int]:
        """The area, the unit and the longest side of what it sees of a frame's detail."""
        return self.settings["side"] ** 2, self._patch, _MOST_STRETCH * self.settings["side"]

    def pictures(self, frame: Frame) -> Iterator[np.ndarray]:
        if "blocks" in self.settings:
            yield resized(frame.in_detail(), with_area(frame.box[2:], *self.detail_rule))[None]
        else:
            yield stretched([frame], self.square_side, self.square_side)

    def example(self) -> tuple[np.ndarray, bool]:
        any_size = "blocks" in self.settings
        sides = (3 * self._patch, 5 * self._patch) if any_size else (self.square_side,) * 2
        return np.zeros((1, *sides, 3), np.uint8), any_size

    def _network(self) -> nn.Module:
        return self._unrun.pop()


class Tokens(nn.Module):
    """The whole picture's features, and a grid: of the last layer, or of some `blocks` joined into unit vectors."""

    def __init__(self, model: Any, normaliser: Normaliser) -> None:
        super().__init__()
        self.model, self.normaliser, self.blocks = model, normaliser, list[int]()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        found = self.model(self.normaliser(pixels), output_hidden_states=bool(self.blocks))
        tokens = found.last_hidden_state
        if self.blocks:
            rows, columns = (side // self.model.config.patch_size for side in pixels.shape[1:3])
            first = 1 + getattr(self.model.config, "num_register_tokens", 0)
            cells = joined_layers([found.hidden_states[block][:, first:] for block in self.blocks])
            return tokens[:, 0], cells.reshape(-1, rows, columns, cells.shape[-1])
        if tokens.ndim == 4:  # a convolutional network
            return tokens.mean((2, 3)), tokens.permute(0, 2, 3, 1)
        grid = math.isqrt(tokens.shape[1])  # class and register tokens, if any, come before the grid
        whole = tokens[:, 0] if tokens.shape[1] > grid * grid else tokens.mean(1)
        return whole.clone(), tokens[:, -grid * grid :].unflatten(1, (grid, grid))


def _load(place: Place) -> Any:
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


def _input_of(place: Place, config: Any, older_file: bool) -> Settings:
    """The side and the normalisation that the model was trained with."""
    if timm := getattr(config, "pretrained_cfg", None):
        return {"side": timm["input_size"][-1], "mean": timm["mean"], "deviation": timm["std"]}
    size = getattr(config, "image_size", _DEFAULT_SIDE)
    found = {"size": size, "image_mean": IMAGENET_MEAN, "image_std": IMAGENET_DEVIATION}
    found |= _settings_file(place, "preprocessor_config.json")
    if not older_file:
        found |= _settings_file(place, "processor_config.json").get("image_processor", {})
        if found.get("do_normalize") is False:
            found |= {"image_mean": [0, 0, 0], "image_std": [1, 1, 1]}
    return {"side": _input_side(found), "mean": found["image_mean"], "deviation": found["image_std"]}


def _settings_file(place: Place, name: str) -> dict[str, Any]:
    from transformers.utils import cached_file

    found = cached_file(place.source, name, revision=place.revision, _raise_exceptions_for_missing_entries=False)
    return json.loads(Path(found).read_bytes()) if found else {}


def _input_side(preprocessing: dict[str, Any]) -> int:
    size = preprocessing.get("crop_size") or preprocessing["size"]
    return int(size.get("height") or size.get("shortest_edge", _DEFAULT_SIDE) if isinstance(size, dict) else size)
