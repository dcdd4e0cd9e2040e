"""The eight sets of photographed parts, their splits, and what their good images look like on another day."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

PARTS = ("screw", "transistor", "commutator", "tile", "juice", "xray", "solar", "pcb")
FITTED = 100
_SUFFIXES = (".jpg", ".jpeg", ".png")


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

    def kind_of(self, defect: Path) -> str | None:
        """Screws and transistors have their kind in their name, and tiles in their folder's."""
        if self.name == "tile":
            return defect.parent.name
        return defect.stem.rstrip("-0123456789") if self.name in ("screw", "transistor") else None


def load(data: Path, name: str) -> Part:
    folder = data / "magnetic_tile" if name == "tile" else data / "parts" / name
    masks = folder / "masks"
    good = _images(folder / "fit") + _images(folder / "good")
    return Part(name, good, _images(folder / "defect"), masks if masks.is_dir() else None)


def pixels(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path).convert("RGB"))


def next_day(paths: list[Path], seed: int) -> list[np.ndarray]:
    """With a random gain within 10%, a white balance within 2% if the image has colour, and a shift within 2%."""
    random = np.random.default_rng([seed, 7])
    changed = []
    for image in map(pixels, paths):
        has_colour = np.ptp(image, axis=2).mean() > 1
        gains = random.uniform(0.9, 1.1) * (1 + has_colour * random.uniform(-0.02, 0.02, 3))
        for axis, length in enumerate(image.shape[:2]):
            shift = round(random.uniform(-0.02, 0.02) * length)
            image = image.take(np.arange(length) + shift, axis, mode="clip")
        changed.append((image * gains.astype(np.float32)).round().clip(0, 255).astype(np.uint8))
    return changed


def _images(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES)
