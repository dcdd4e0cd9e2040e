"""The one module that scores images. torch, OpenVINO and the ONNX export all run it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from oodflow.encoders.base import Encoder, Features, Inputs
from oodflow.inputs.specs import InputSpec
from oodflow.runtimes.training import Tensors
from oodflow.scoring.fusion import Fused, Fusion
from oodflow.signals import kinds
from oodflow.signals.base import Encoded, RunOptions, Signal
from oodflow.signals.kinds import key_of
from oodflow.signals.patch_search import HOT_CELLS

EMBEDDING = "embedding"
RECONSTRUCTION = "reconstruction"
_PLAIN = RunOptions()


class Output(NamedTuple):
    """For a batch of N frames."""

    score: Tensor
    p_value: Tensor
    anomaly_map: Tensor | None
    """N x rows x columns. One normal image in twenty passes 1 somewhere."""
    values: Mapping[str, Tensor]
    """Every signal and measurement, under `SPACE/KIND`."""
    terms: Tensor
    maps: Mapping[str, Tensor]
    """Of each signal that can say where, in its own units."""
    descriptors: Mapping[str, Tensor]
    embeddings: Mapping[str, Tensor]
    product: Tensor
    boost: Tensor | None
    kind: Tensor | None
    """What known defects add to the score, and the number of the kind that the image is like."""


class ScoringNetwork(nn.Module):
    """Encoders, then signals, then the fusion.

    It takes a batch of frames of one shape, as one tensor for each of its `inputs`. It has no loop over images and no
    step that waits for the device, so a GPU runs a batch with as many calls as one image takes.

    >>> output = network(*stacked(frames, network.inputs, device).values())
    >>> output.score, output.p_value, output.anomaly_map
    """

    def __init__(self, encoders: Mapping[str, Encoder], signals: Iterable[Signal], fusion: Fusion) -> None:
        super().__init__()
        self.spaces = dict(encoders)
        self.scorers = {signal.key: signal for signal in signals}
        self.encoders = nn.ModuleList(self.spaces.values())
        self.signals = nn.ModuleList(self.scorers.values())
        self.fusion = fusion
        self.inputs = inputs_of(self.spaces.values(), self.scorers.values())

    def forward(self, *tensors: Tensor, options: RunOptions = _PLAIN) -> Output:
        inputs = dict(zip(self.inputs, tensors, strict=True))
        if self.fusion.needs_descriptors:
            options = options._replace(describe=True)
        encoded = encode(self.spaces, inputs, options)
        values = measurements_of(encoded.features)
        descriptors = descriptors_of(self.spaces, encoded.features)
        maps = error_maps_of(encoded.features)
        for key, signal in self.scorers.items():
            output = signal(encoded)
            values[key] = output.value
            descriptors |= output.descriptors
            if output.map is not None:
                maps[key] = output.map
        fused = self.fusion(values, descriptors)
        return Output(
            score=fused.score,
            p_value=fused.p_value,
            anomaly_map=self._anomaly_map(maps, descriptors, fused),
            values=fused.values,
            terms=fused.terms,
            maps=maps,
            descriptors=descriptors,
            embeddings={space: features.embedding for space, features in encoded.features.items()},
            product=fused.product,
            boost=fused.recognition.boost if fused.recognition else None,
            kind=fused.recognition.kind if fused.recognition else None,
        )

    def _anomaly_map(self, maps: Tensors, descriptors: Tensors, fused: Fused) -> Tensor | None:
        key = map_key(maps, self.scorers)
        if key is None:
            return None
        heat = maps[key]
        if fused.recognition and fused.recognition.patch_boosts is not None:
            # A patch that is like a known defect is shown as hot as the score takes it to be.
            factors = (fused.recognition.patch_boosts / self.fusion.defects.heat_gain).clamp(0, 3).exp()
            cells = heat.flatten(1)
            hot = descriptors[HOT_CELLS]
            heat = cells.scatter(1, hot, cells.gather(1, hot) * factors).view_as(heat)
        return heat / self.fusion.heat_scales[fused.product][:, None, None]


def inputs_of(encoders: Iterable[Encoder], signals: Iterable[Signal]) -> list[InputSpec]:
    parts: list[Encoder | Signal] = [*encoders, *signals]
    return list(dict.fromkeys(spec for part in parts for spec in part.inputs))


def encode(encoders: Mapping[str, Encoder], inputs: Inputs, options: RunOptions = _PLAIN) -> Encoded:
    return Encoded(inputs, {space: encoder(inputs) for space, encoder in encoders.items()}, options)


def measurements_of(features: Mapping[str, Features]) -> Tensors:
    return {key_of(space, name): each for space, own in features.items() for name, each in own.measurements.items()}


def descriptors_of(encoders: Mapping[str, Encoder], features: Mapping[str, Features]) -> Tensors:
    """The embedding of an encoder that learns is no descriptor, since it differs from one fold to the next."""
    descriptors: Tensors = {}
    for space, own in features.items():
        descriptors |= {key_of(space, name): each for name, each in own.descriptors.items()}
        if not encoders[space].learns:
            descriptors[key_of(space, EMBEDDING)] = own.embedding
    return descriptors


def error_maps_of(features: Mapping[str, Features]) -> Tensors:
    return {
        key_of(space, RECONSTRUCTION): own.error_map for space, own in features.items() if own.error_map is not None
    }


def map_key(mapped: Iterable[str], signals: Mapping[str, Signal]) -> str | None:
    """Which map is the anomaly map: that of the first patch scorer, or else the autoencoder's error."""
    mapped = list(mapped)
    patches = [key for key, signal in signals.items() if key in mapped and signal.kind.family == "patches"]
    errors = [key for key in mapped if kinds.kind_of(key).name == RECONSTRUCTION]
    return next(iter(patches + errors), None)


def load_weights(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """An empty buffer takes the shape and type of the stored one. Backbones bring weights of their own."""
    for name, buffer in list(module.named_buffers(remove_duplicate=False)):
        if name in weights and not buffer.numel():
            owner, _, attribute = name.rpartition(".")
            setattr(module.get_submodule(owner), attribute, torch.empty_like(weights[name], device=buffer.device))
    expected = stored_weights(module).keys()
    if expected != weights.keys():
        raise ValueError(f"the weights do not match at {min(expected ^ weights.keys())}")
    module.load_state_dict(weights, strict=False)


def stored_weights(module: nn.Module) -> Tensors:
    """Without those of the backbones, and without the buffers of a scorer of defects that has learned none."""
    return {
        name: tensor
        for name, tensor in module.state_dict().items()
        if "backbone" not in name.split(".") and (tensor.numel() or ".defects." not in name)
    }
