"""The options, data and output that every benchmark shares."""

import argparse
import json
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np

from oodflow.inputs.data import Data
from oodflow.inputs.decode import decode
from oodflow.inputs.frames import Frame

CACHE = Path(tempfile.gettempdir(), "oodflow-benchmarks")


def parser(description: str, needs_data: bool = True) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("--quick", action="store_true", help="a small form, of under a minute")
    options.add_argument("--data", type=Path, required=needs_data, help="the folder that docs/benchmarks.md describes")
    options.add_argument("--fashion", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    return options


def frames(path: Path, count: int | None = None) -> list[np.ndarray]:
    return [decode(item.read()).overview for item in islice(Data(path), count)]


def framed(images: list[np.ndarray]) -> list[Frame]:
    return [Frame.of(image) for image in images]


def fashion_test(arguments: argparse.Namespace, count: int | None = None) -> list[np.ndarray]:
    if not arguments.fashion.is_dir():
        sys.exit(f"{arguments.fashion} is missing: apt-get install dataset-fashion-mnist, or pass --fashion FOLDER")
    return frames(arguments.fashion / "t10k-images-idx3-ubyte.gz", count)


def say(name: str, figures: object) -> None:
    print(f"{name}: {json.dumps(_rounded(figures))}", file=sys.stderr, flush=True)


def finish(figures: dict) -> None:
    print(json.dumps(_rounded(figures)))


def _rounded(value: object) -> object:
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(each) for each in value]
    if isinstance(value, float | np.floating):
        return float(f"{value:.4g}") if abs(value) < 1 else round(float(value), 2)
    return value.item() if isinstance(value, np.generic) else value
