"""The four sets of photographed parts, and their splits."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

PARTS = ("screw", "transistor", "commutator", "tile")
FITTED = 100


@dataclass(frozen=True)
class Part:
    name: str
    good: list[Path]
    defective: list[Path]
    masks: Path | None

    def split(self, seed: int) -> tuple[list[Path], list[Path]]:
        """The good images to fit on, and the others."""
        order = np.random.default_rng(seed).permutation(len(self.good))
        return [self.good[index] for index in order[:FITTED]], [self.good[index] for index in order[FITTED:]]


def load(data: Path, name: str) -> Part:
    folder = data / "magnetic_tile" if name == "tile" else data / "parts" / name
    good = [path for kind in ("fit", "good") for path in sorted((folder / kind).glob("*.jpg"))]
    masks = folder / "masks"
    return Part(name, good, sorted((folder / "defect").rglob("*.jpg")), masks if masks.is_dir() else None)
