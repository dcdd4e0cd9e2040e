"""A slow pretrained encoder whose features are kept on disk, so that a run can be stopped, resumed or enlarged."""

import hashlib
from pathlib import Path

import numpy as np
import torch
from oodflow.spaces.registry import describe
from torch import Tensor

from oodflow.encoders.backbone import BackboneEncoder
from oodflow.inputs.frames import Frame
from oodflow.runtimes.arithmetic import exact_arithmetic
from oodflow.runtimes.devices import choose_device

_CHUNK = 10


class Remembered:
    def __init__(self, space: str, cache: Path) -> None:
        self.space, self.device = space, choose_device("auto")
        self.encoder = describe(space).encoder(space, self.device, None)
        self._folder = cache / "paper-features"
        self._folder.mkdir(parents=True, exist_ok=True)
        if isinstance(self.encoder, BackboneEncoder) and self.device.type == "cpu":
            # Still float32, and nearly three times as fast as torch on EfficientNet-B4.
            example, any_size = self.encoder.example()
            graph = self.encoder.runtime.as_onnx(example, any_size).SerializeToString()
            self.encoder.runtime.adopt(graph, example.shape)

    def __call__(self, frames: list[Frame]) -> Tensor:
        return torch.cat([self._chunk(frames[start : start + _CHUNK]) for start in range(0, len(frames), _CHUNK)])

    @torch.no_grad()
    def _chunk(self, frames: list[Frame]) -> Tensor:
        key = hashlib.sha1(self.space.encode() + b"".join(frame.overview.tobytes() for frame in frames))
        if not (path := self._folder / f"{key.hexdigest()}.npy").exists():
            with exact_arithmetic():
                np.save(partial := path.with_suffix(".partial.npy"), self._compute(frames).cpu().numpy())
            partial.replace(path)
        return torch.from_numpy(np.load(path)).to(self.device)

    def _compute(self, frames: list[Frame]) -> Tensor:
        if isinstance(self.encoder, BackboneEncoder):
            return self.encoder.as_squares(frames)[0]
        return torch.cat([self.encoder.encode([frame]).whole for frame in frames])
