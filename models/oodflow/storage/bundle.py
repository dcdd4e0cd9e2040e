"""A detector as one file: a signature, the SHA-256 of the rest, and a safetensors file. It is a stored format."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from oodflow.errors import InputError
from oodflow.storage.damage import reporting_damage
from oodflow.storage.record import Record, Weights, read_record

SUFFIX = ".oodflow"
_SIGNATURE = b"\x89oodflow\r\n\x1a\n"
_DIGEST_BYTES = 32
_PARTS = ("bundle.about", "bundle.manifest", "bundle.reference")


class _Origin(BaseModel):
    name: str | None
    version: int | None


class Bundle(NamedTuple):
    record: Record
    weights: Weights
    name: str | None
    version: int | None

    def packed(self) -> bytes:
        about = _Origin(name=self.name, version=self.version).model_dump_json().encode()
        parts = zip(_PARTS, (about, self.record.manifest_file(), self.record.arrays()), strict=True)
        body = safetensors.numpy.save(self.weights | {key: np.frombuffer(data, np.uint8) for key, data in parts})
        return _SIGNATURE + hashlib.sha256(body).digest() + body


def read(path: Path) -> Bundle:
    try:
        with path.open("rb") as file:
            if file.read(len(_SIGNATURE)) != _SIGNATURE:
                raise InputError(f"{path} is no detector: make one with 'oodflow export NAME --output FILE{SUFFIX}'")
            digest = file.read(_DIGEST_BYTES)
            body = file.read()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if hashlib.sha256(body).digest() != digest:
        raise InputError(f"{path} is cut short or damaged, since its checksum is wrong: copy or export it again")
    with reporting_damage(str(path)):
        weights = safetensors.numpy.load(body)
        about, manifest, reference = (weights.pop(key).tobytes() for key in _PARTS)
        origin = _Origin.model_validate_json(about)
        return Bundle(read_record(str(path), manifest, lambda: reference), weights, origin.name, origin.version)
