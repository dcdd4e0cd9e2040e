"""A slow pretrained encoder whose features are kept on disk, so that a run can be stopped, resumed or enlarged."""

import hashlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from oodflow import space_names
from oodflow.config import FitConfig
from oodflow.encoders.backbone import BackboneEncoder
from oodflow.encoders.base import FitContext
from oodflow.encoders.registry import ENCODERS
from oodflow.inputs.frames import Frame
from oodflow.inputs.view import WHOLE
from oodflow.runtimes.arithmetic import exact_arithmetic
from oodflow.runtimes.batching import stacked
from oodflow.runtimes.devices import choose_device
from oodflow.runtimes.graphs import OpenVinoModule

_CHUNK = 10


class Remembered:
    def __init__(self, space: str, cache: Path) -> None:
        self.space = space
        self.device = choose_device("auto")
        kind = space_names.parse(space)[0]
        self.encoder = ENCODERS[kind].create(space, FitContext(FitConfig(), WHOLE, []), self.device)
        self._folder = cache / "paper-features"
        self._folder.mkdir(parents=True, exist_ok=True)
        if isinstance(self.encoder, BackboneEncoder) and self.device.type == "cpu":
            # Still float32, and nearly three times as fast as torch on EfficientNet-B4.
            graph = self.encoder.as_onnx().SerializeToString()
            self.encoder.backbone = OpenVinoModule(graph, self.encoder.example_picture().shape)

    def __call__(self, frames: list[Frame]) -> Tensor:
        return torch.cat([self._chunk(frames[start : start + _CHUNK]) for start in range(0, len(frames), _CHUNK)])

    @torch.no_grad()
    def _chunk(self, frames: list[Frame]) -> Tensor:
        key = hashlib.sha1(self.space.encode() + b"".join(frame.overview.tobytes() for frame in frames))
        path = self._folder / f"{key.hexdigest()}.npy"
        if not path.exists():
            partial = path.with_suffix(".partial.npy")
            with exact_arithmetic(self.device):
                np.save(partial, self._compute(frames).cpu().numpy())
            partial.replace(path)
        return torch.from_numpy(np.load(path)).to(self.device)

    def _compute(self, frames: list[Frame]) -> Tensor:
        if isinstance(self.encoder, BackboneEncoder):
            return self.encoder.pooled(frames)
        batches = (stacked([frame], self.encoder.inputs, self.device) for frame in frames)
        return torch.cat([self.encoder(inputs).embedding for inputs in batches])
