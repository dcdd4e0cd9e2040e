"""Named, versioned detectors in a folder or a bucket."""

import os
from typing import TYPE_CHECKING

from oodflow.storage.catalogue import Catalogue

if TYPE_CHECKING:
    from oodflow.detector import Detector


class Store:
    """`url` is a folder or `s3://bucket/prefix`. It defaults to `OODFLOW_STORE`, then to `~/.local/share/oodflow`.

    A detector is addressed as `name`, meaning its current version, or as `name@3`. A version never changes, and its
    number is never used again.
    """

    def __init__(self, url: str | os.PathLike[str] | None = None) -> None:
        self._catalogue = Catalogue(url)
        self.url = self._catalogue.url

    def save(self, detector: "Detector", name: str, *, promote: bool = True) -> int:
        """Store a new version and return its number. The first version of a name is current in any case."""
        detector.version, detector.name = detector._model.save(self._catalogue, name, promote), name
        return detector.version

    def load(self, detector: str, *, device: str = "auto") -> "Detector":
        """Load a detector, and check that this machine reproduces its stored test scores."""
        from oodflow.detector import Detector  # torch loads here, and not in a process that only lists detectors
        from oodflow.model import Model

        return Detector(Model.load(self._catalogue, detector, device))

    def names(self) -> list[str]:
        return self._catalogue.names()

    def versions(self, name: str) -> list[int]:
        """The whole versions of a name, oldest first."""
        return self._catalogue.versions(name)

    def resolve(self, detector: str) -> tuple[str, int]:
        """The name and version that `name` or `name@3` stands for now."""
        return self._catalogue.resolve(detector)

    def promote(self, detector: str) -> None:
        """Make `name@3` the current version."""
        self._catalogue.promote(detector)

    def delete(self, detector: str) -> None:
        """Delete the version `name@3`, or every version of `name`."""
        self._catalogue.delete(detector)
