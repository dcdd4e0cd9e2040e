"""All of a detector but its weights. The front end can load it, since it needs no torch."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from oodflow.errors import DamagedError, UnavailableError
from oodflow.scoring.reference import Reference
from oodflow.signals.kinds import Values
from oodflow.storage.legacy import conversion
from oodflow.storage.manifest import FORMAT_VERSION, Manifest

_HASHES = "known_hashes"
_SCORES = "calibration_scores"
ALBUM = "album."
"""Weights whose names start so lie in a file of their own, which a front end can read."""

Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Record:
    manifest: Manifest
    calibration: Values
    calibration_scores: np.ndarray
    known_hashes: np.ndarray
    """Of the frames that the models were trained or stopped on."""

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.manifest.signals, self.calibration, self.calibration_scores, self.manifest.threshold)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the manifest, which differs between any two fits or lessons."""
        return hashlib.sha256(self.manifest_file()).hexdigest()[:16]

    def manifest_file(self) -> bytes:
        """In today's format, whichever it was read from."""
        return self.manifest.model_copy(update={"format_version": FORMAT_VERSION}).model_dump_json().encode()

    def arrays(self) -> bytes:
        return safetensors.numpy.save(
            {**self.calibration, _SCORES: self.calibration_scores, _HASHES: self.known_hashes}
        )

    @classmethod
    def from_arrays(cls, manifest: Manifest, data: bytes) -> Self:
        arrays = safetensors.numpy.load(data)
        hashes = arrays.pop(_HASHES)
        is_earlier = manifest.format_version < FORMAT_VERSION
        scores = conversion.calibration_scores(manifest, arrays) if is_earlier else arrays.pop(_SCORES)
        return cls(manifest, dict(sorted(arrays.items())), scores, hashes)


def read_record(detector: str, manifest: bytes, reference: Callable[[], bytes]) -> Record:
    """A newer format may have no such reference, so it is read last."""
    try:
        fields = json.loads(manifest)
        if fields["format_version"] > FORMAT_VERSION:
            raise UnavailableError(f"{detector} was stored by a newer oodflow: upgrade to use it")
        if fields["format_version"] < FORMAT_VERSION:
            fields = conversion.manifest(fields)
        return Record.from_arrays(Manifest.model_validate(fields), reference())
    except (ValueError, KeyError, TypeError, SafetensorError) as error:
        raise damaged(detector, error) from error


def damaged(detector: str, error: Exception) -> DamagedError:
    cause = str(error).partition("\n")[0]
    return DamagedError(f"the files of {detector} are damaged ({cause}): restore them, or fit again")
