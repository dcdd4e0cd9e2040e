"""Defects among the good images of a fit, and what `teach --fine` does, on one split of a part."""

import argparse
import time

import numpy as np
from PIL import Image, ImageDraw

from oodflow import Detector
from oodflow.evaluation.metrics import auroc
from parts.inspection import runs
from parts.inspection.ours import ALPHA
from parts.inspection.sets import Part

_FEW = 5
_STICKERED = 30


def contaminated(arguments: argparse.Namespace, part: Part, seed: int) -> runs.Row:
    clean, _ = runs.fitted(arguments, arguments.preset, part, seed)
    fitted, good = part.split(seed)
    shuffled = [part.defective[index] for index in np.random.default_rng(seed).permutation(len(part.defective))]
    planted = shuffled[:_FEW]
    dirty = Detector.fit(fitted[_FEW:] + planted, **runs.fit_options(arguments, arguments.preset, seed))
    manifest = dirty.manifest
    named = {*manifest.images.suspects, *(file.filename for file in manifest.strangest)}
    before, after = (auroc(_scores(each, good), _scores(each, shuffled[_FEW:]))[0] for each in (clean, dirty))
    return {"clean": before, "dirty": after, "lost": before - after, "named": len(named & set(map(str, planted)))}


def sticker(arguments: argparse.Namespace, part: Part, seed: int) -> runs.Row:
    detector, _ = runs.fitted(arguments, arguments.preset, part, seed)
    random = np.random.default_rng(seed)
    marked = [_with_sticker(Image.open(path).convert("RGB"), random) for path in part.split(seed)[1][:_STICKERED]]
    started = time.perf_counter()
    taught = detector.teach(fine=marked[:_FEW])
    figures = {"seconds": time.perf_counter() - started}
    for name, images in {"stickers": marked[_FEW:], "defects": part.defective}.items():
        figures |= {f"{name}_before": _flagged(detector, images), f"{name}_after": _flagged(taught, images)}
    return figures


def _with_sticker(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """A green dot with a white bar, anywhere in the middle of the picture."""
    x, y = random.uniform(0.25, 0.75, 2) * image.size
    radius, pen = 0.05 * (image.width * image.height) ** 0.5, ImageDraw.Draw(image)
    pen.circle((x, y), radius, (40, 170, 70))
    pen.rectangle((x - radius / 2, y - radius / 6, x + radius / 2, y + radius / 6), "white")
    return image


def _scores(detector: Detector, images: list) -> np.ndarray:
    return np.array([result.score for result in detector.score(images)])


def _flagged(detector: Detector, images: list) -> float:
    return float(np.mean([result.ood for result in detector.score(images, alpha=ALPHA)]))
