"""The pretrained backbones of format 1, which stored no preprocessing and had an int8 of its own."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from oodflow.encoders.backbone import BackboneConfig, BackboneEncoder, load_model
from oodflow.encoders.base import Files
from oodflow.encoders.efficientnet import ClassifierEncoder
from oodflow.encoders.hub import Origin
from oodflow.encoders.preprocessing import (
    PREPROCESSOR_FILE,
    Preprocessing,
    from_settings,
    read_preprocessing,
    read_settings,
)
from oodflow.runtimes import reduced
from oodflow.runtimes.linear import frozen


class FirstBackboneConfig(BackboneConfig):
    preprocessing: Preprocessing | None  # type: ignore[assignment]


class FirstBackbone(BackboneEncoder):
    Config = FirstBackboneConfig

    def __init__(self, config: FirstBackboneConfig, device: torch.device, files: Files, model: Any = None) -> None:
        origin = Origin(config.source, config.revision, config.weights_sha256, files)
        model = origin.load(load_model)
        if getattr(model.config, "pretrained_cfg", None):
            preprocessing = origin.read(lambda place: read_preprocessing(place, model.config))
        else:  # it was fitted with what this file alone says, and must keep to that
            preprocessing = from_settings(
                origin.read(lambda place: read_settings(place, PREPROCESSOR_FILE)), model.config
            )
        config = config.model_copy(update={"preprocessing": config.preprocessing or preprocessing})
        super().__init__(config, device, files, model)

    def convert_layers(self, model: Any) -> None:
        if self.config.precision != "int8":
            return super().convert_layers(model)
        for layer in model.modules():
            if type(layer) is nn.Linear:
                bias = layer.weight.new_zeros(len(layer.weight)) if layer.bias is None else layer.bias
                layer.forward = DynamicInt8(layer.weight, bias)  # type: ignore[assignment]
        reduced.round_attention(model)


class FirstClassifier(FirstBackbone, ClassifierEncoder):
    pass


class DynamicInt8:
    """A dense layer in which each token spreads its own range over the levels.

    Floats multiply the whole numbers exactly, and the steps keep the order of release 0.1.0: one rounding that fell the
    other way would spread through all later layers.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        pairs = functional.pad(weight, (0, weight.shape[1] % 2)).unflatten(1, (-1, 2))
        self._scales = torch.maximum(weight.abs().amax(1), pairs.sum(2).abs().amax(1)).clamp(min=1e-30) / 127
        levels = (weight / self._scales[:, None]).round()
        self._multiply = frozen(levels)
        self._sums = levels.sum(1) * self._scales
        self._bias = bias

    def __call__(self, inputs: Tensor) -> Tensor:
        low = inputs.amin(-1, keepdim=True)
        high = inputs.amax(-1, keepdim=True)
        middle = low.lerp(high, 0.5)
        step = ((high - low) / 253).clamp(min=1e-30)
        sums = self._multiply((inputs - middle).div_(step).round_().add_(128)).mul_(self._scales)
        return sums.mul_(step).addcmul_(middle.sub(step, alpha=128), self._sums).add_(self._bias)
