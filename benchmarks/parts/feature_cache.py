"""Keeps pretrained encoders' features on disk between runs. Patches are kept in half precision."""

import hashlib
import uuid
from pathlib import Path

import safetensors.torch
from oodflow.encoders.features import Features

from oodflow.encoders.backbone import BackboneEncoder
from oodflow.encoders.resnet import ResNetEncoder
from oodflow.inputs.frames import Frame

_DECIDING = ("weights_sha256", "precision", "side", "blocks", "detailed")


def install(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for kind in (BackboneEncoder, ResNetEncoder):
        kind.encode = _cached(kind.encode, folder)


def _cached(encode, folder: Path):
    def one(encoder, frame: Frame) -> Features:
        pixels = frame.overview if frame.detail is None else frame.detail
        salt = repr([pixels.shape, *map(encoder.settings.get, _DECIDING)]).encode()
        if not (path := folder / hashlib.sha1(salt + pixels.tobytes()).hexdigest()).exists():
            found = encode(encoder, [frame])
            found.grids = [] if frame.detail is None else [grid.half() for grid in found.grids]
            safetensors.torch.save_file(found.flat(), partial := path.with_name(uuid.uuid4().hex))
            partial.replace(path)
        found = Features.from_flat(safetensors.torch.load_file(path, device=str(encoder.device)))
        found.grids = [grid.float() for grid in found.grids]
        return found

    def each(encoder, frames: list[Frame]) -> Features:
        if encoder.files:  # an int8 graph belongs to one fit
            return encode(encoder, frames)
        return Features.joined([one(encoder, frame) for frame in frames])

    return each
