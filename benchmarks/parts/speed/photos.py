"""From 12-megapixel files to p-values, beside what Pillow alone takes to shrink them."""

import argparse
import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageFilter

from oodflow import Detector
from oodflow.inputs.frames import OVERVIEW_SIDE
from parts.speed import photographs
from parts.speed.timing import in_turns

_SPOILT = 4


def run(arguments: argparse.Namespace) -> dict:
    detector = photographs.detector(arguments, photographs.TWELVE_MEGAPIXELS, "pixel-ae")
    files = photographs.fresh(arguments.cache, photographs.TWELVE_MEGAPIXELS)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        taken = in_turns({"ours": lambda: detector.score(files), "pillow": lambda: list(pool.map(_shrink, files))}, 7)
    return {
        "ratio": taken["pillow"] / taken["ours"],
        "images_a_second": {side: len(files) / seconds for side, seconds in taken.items()},
        "megabytes_a_file": np.mean([file.stat().st_size for file in files]) / 2**20,
        "twins": _twins(detector, files),
    }


def _shrink(file: Path) -> Image.Image:
    return Image.open(file).convert("RGB").resize((OVERVIEW_SIDE, OVERVIEW_SIDE))


def _twins(detector: Detector, files: list[Path]) -> dict:
    """A JPEG is decoded at an eighth of its size, and its PNG twin in full."""
    blurred = (Image.open(file).filter(ImageFilter.BoxBlur(16)) for file in files[:_SPOILT])
    jpegs = [file.read_bytes() for file in files] + [_saved(image, "JPEG", quality=90) for image in blurred]
    pngs = (_saved(Image.open(io.BytesIO(jpeg)), "PNG", compress_level=0) for jpeg in jpegs)
    pairs = list(zip(detector.score(jpegs), detector.score(pngs), strict=True))
    return {
        "pairs": len(pairs),
        "flagged": sum(jpeg.ood for jpeg, _ in pairs),
        "same_verdict": sum(jpeg.ood == png.ood for jpeg, png in pairs),
        "largest_score_difference": max(abs(jpeg.score - png.score) for jpeg, png in pairs),
    }


def _saved(image: Image.Image, form: str, **options: int) -> bytes:
    image.save(buffer := io.BytesIO(), form, **options)
    return buffer.getvalue()
