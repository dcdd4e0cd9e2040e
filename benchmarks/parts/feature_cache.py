"""Keeps a backbone's features on disk between runs. Patch tokens are kept in half precision: 200 KB an image."""

import hashlib
from pathlib import Path

import safetensors.torch
import torch

from oodflow.spaces.backbone import Backbone


class FeatureCache:
    def __init__(self, folder: Path) -> None:
        self.hits = 0
        self._folder = folder
        self._embed = Backbone.embed
        folder.mkdir(parents=True, exist_ok=True)
        Backbone.embed = lambda backbone, frames: self._cached(backbone, frames)

    def _cached(self, backbone: Backbone, frames: list) -> tuple[torch.Tensor, torch.Tensor]:
        salts = (f"{backbone.origin.weights_sha256}{backbone.precision}{frame.shape}".encode() for frame in frames)
        paths = [self._folder / hashlib.sha1(s + f.tobytes()).hexdigest() for s, f in zip(salts, frames, strict=True)]
        missing = [index for index, path in enumerate(paths) if not path.exists()]
        self.hits += len(paths) - len(missing)
        if missing:
            for index, whole, patches in zip(
                missing, *self._embed(backbone, [frames[i] for i in missing]), strict=True
            ):
                partial = paths[index].with_suffix(".partial")
                safetensors.torch.save_file({"whole": whole.clone(), "patches": patches.half()}, partial)
                partial.replace(paths[index])
        found = [safetensors.torch.load(path.read_bytes()) for path in paths]
        whole, patches = (torch.stack([each[key] for each in found]).float() for key in ("whole", "patches"))
        return whole.to(backbone._device), patches.to(backbone._device)
