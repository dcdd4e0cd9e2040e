"""Large JPEGs made on the spot, and detectors fitted on them.

They are "dead leaves": discs of all sizes that hide each other, which gives the spectrum and edges of a natural scene.
With a lens's softness and a sensor's noise they are about as large as a phone's files, and size decides decoding time.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from oodflow import Detector
from parts import corruptions, judging

FULL_HD, TWELVE_MEGAPIXELS = (1920, 1080), (4000, 3000)
QUALITY = 90
_FITTED, _FRESH = 100, 32
_DISCS = 30_000
_KINDS = {
    "default": {},
    "int8": {"precision": "int8"},
    "fast-int8": {"preset": "fast", "precision": "int8"},
    "pixel-ae": {"spaces": ["pixel-ae"]},
}


def fresh(cache: Path, size: tuple[int, int]) -> list[Path]:
    return [file(cache, size, seed) for seed in range(_FITTED, _FITTED + _FRESH)]


def detector(arguments: argparse.Namespace, size: tuple[int, int], kind: str) -> Detector:
    """It is kept in the cache's store."""
    files = [file(arguments.cache, size, seed) for seed in range(_FITTED)]
    return judging.fitted(arguments.cache, f"{size[1]}p-{kind}", files, device=arguments.device, **_KINDS[kind])[0]


def file(cache: Path, size: tuple[int, int], seed: int) -> Path:
    if not (path := cache / f"photographs/{size[1]}p/{seed:03}.jpg").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        _scene(size, np.random.default_rng(seed)).save(partial := path.with_suffix(".partial"), "JPEG", quality=QUALITY)
        partial.replace(path)
    return path


def _scene(size: tuple[int, int], random: np.random.Generator) -> Image.Image:
    radii = np.sort(size[0] / 600 / np.sqrt(random.uniform(1e-4, 1, _DISCS)))[::-1, None]
    centres = random.uniform(0, size, (_DISCS, 2))
    colours = corruptions.to_bytes(random.normal(125, 45, (_DISCS, 1)) + random.normal(0, 15, (_DISCS, 3)))
    pen = ImageDraw.Draw(image := Image.new("RGB", size, "grey"))
    for box, colour in zip(np.hstack([centres - radii, centres + radii]).tolist(), colours.tolist(), strict=True):
        pen.ellipse(box, tuple(colour))
    grain = 2 * random.standard_normal((size[1], size[0], 1), np.float32)
    return Image.fromarray(corruptions.to_bytes(np.asarray(image.filter(ImageFilter.BoxBlur(1))) + grain))
