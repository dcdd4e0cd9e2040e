"""All of a detector but its weights. The front end can load it, since it needs no torch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import safetensors.numpy

from oodflow.signals.kinds import Values
from oodflow.storage.manifest import FORMAT_VERSION, Manifest
from oodflow.verdicts.reference import Reference

_HASHES = "known_hashes"


@dataclass(frozen=True)
class Record:
    manifest: Manifest
    calibration: Values
    known_hashes: np.ndarray
    """Of the frames that the models were trained or stopped on."""

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.manifest.signals, self.manifest.weights, self.calibration)

    def manifest_file(self) -> bytes:
        """In today's format, whichever it was read from."""
        return self.manifest.model_copy(update={"format_version": FORMAT_VERSION}).model_dump_json().encode()

    def arrays(self) -> bytes:
        return safetensors.numpy.save({**self.calibration, _HASHES: self.known_hashes})

    @classmethod
    def from_arrays(cls, manifest: Manifest, data: bytes) -> Self:
        arrays = safetensors.numpy.load(data)
        hashes = arrays.pop(_HASHES)
        return cls(manifest, dict(sorted(arrays.items())), hashes)
