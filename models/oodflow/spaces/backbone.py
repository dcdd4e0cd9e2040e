"""A pretrained vision model that transformers can load, as a source of features."""

import json
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from oodflow import cores
from oodflow.images.decode import Frame, resize
from oodflow.plan import Precision
from oodflow.spaces import reduced
from oodflow.spaces.base import to_tensor
from oodflow.spaces.hub import Origin

DINOV2_SMALL = "facebook/dinov2-small"
_DEFAULT_SIDE = 224
_CACHED_FRAMES = 4
"""So few that their activations stay in the processor's cache."""
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


class Backbone:
    """Not a module, so that its weights stay out of a stored detector. Runs no remote code and reads no pickle."""

    def __init__(self, origin: Origin, device: torch.device) -> None:
        self.origin, self._device = origin, device
        self._model = origin.load(_load, device)
        preprocessing = _preprocessing(origin, self._model.config)
        self._side = _input_side(preprocessing)
        self._mean, self._deviation = (torch.tensor(preprocessing[key]).view(-1, 1, 1).to(device) for key in _IMAGENET)
        self.precision: Precision = "float32"

    def prepare(self, precision: Precision) -> None:
        self.precision = precision
        reduced.convert(self._model, precision)

    def features(self, frames: list[Frame]) -> tuple[Tensor, Tensor]:
        """For the whole frame, N x D, and for its patches, N x rows x columns x D."""
        if self._device.type == "cuda":
            return self._features(frames)
        parts = cores.side_by_side(self._features, frames, _CACHED_FRAMES, rows_a_thread=1 / 8)
        whole, patches = zip(*parts, strict=True)
        return torch.cat(whole), torch.cat(patches)

    def _features(self, frames: list[Frame]) -> tuple[Tensor, Tensor]:
        pixels = to_tensor(resize(frames, self._side, self._side), self._device)
        tokens = self._model(pixel_values=(pixels - self._mean) / self._deviation).last_hidden_state
        if tokens.ndim == 4:  # a convolutional network
            return tokens.mean((2, 3)), tokens.permute(0, 2, 3, 1)
        grid = math.isqrt(tokens.shape[1])  # class and register tokens, if any, come before the grid
        whole = tokens[:, 0] if tokens.shape[1] > grid * grid else tokens.mean(1)
        return whole.clone(), tokens[:, -grid * grid :].unflatten(1, (grid, grid))

    def embed(self, frames: list[Frame]) -> tuple[Tensor, Tensor]:
        """The same as unit vectors."""
        whole, patches = self.features(frames)
        return functional.normalize(whole, dim=-1), functional.normalize(patches, dim=-1)


def _load(source: str, revision: str | None) -> nn.Module:
    import transformers  # takes seconds, and `pixel-ae` alone never needs it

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


def _preprocessing(origin: Origin, config: Any) -> dict[str, Any]:
    from transformers.utils import cached_file

    if timm := getattr(config, "pretrained_cfg", None):
        return {"size": timm["input_size"][-1], "image_mean": timm["mean"], "image_std": timm["std"]}
    found = cached_file(
        origin.source, "preprocessor_config.json", revision=origin.revision, _raise_exceptions_for_missing_entries=False
    )
    usual = _IMAGENET | {"size": getattr(config, "image_size", _DEFAULT_SIDE)}
    return usual | (json.loads(Path(found).read_bytes()) if found else {})


def _input_side(preprocessing: dict[str, Any]) -> int:
    size = preprocessing.get("crop_size") or preprocessing["size"]
    return int(size.get("height") or size.get("shortest_edge", _DEFAULT_SIDE) if isinstance(size, dict) else size)
