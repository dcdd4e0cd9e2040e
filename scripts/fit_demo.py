"""`make demo`: fit the packaged detector on Fashion-MNIST, and write its sample images."""

import argparse
import shutil
import sys
import tempfile
from contextlib import chdir
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from oodflow import Detector, Store
from oodflow.inputs.data import Data
from oodflow.store import PACKAGED
from oodflow_cli.terminal import showing_progress

_TEST_ROWS = {"boot": 0, "pullover": 1, "trousers": 2, "sneaker": 9}


def fit(folder: Path) -> None:
    with showing_progress() as progress, chdir(folder):  # so that the names that it keeps have no folder
        detector = Detector.fit("train-images-idx3-ubyte.gz", spaces=["pixel-ae"], pictures=True, progress=progress)
    with tempfile.TemporaryDirectory() as store:
        Store(store).save(detector, "fitted")
        shutil.rmtree(PACKAGED / "detectors", ignore_errors=True)
        shutil.copytree(Path(store, "detectors", "fitted"), PACKAGED / "detectors" / "demo")


def write_samples(folder: Path) -> None:
    rows = [item.read()[..., 0] for item in islice(Data(folder / "t10k-images-idx3-ubyte.gz"), 10)]
    samples = {f"normal-{name}": Image.fromarray(rows[row]) for name, row in _TEST_ROWS.items()}
    digit = Image.new("L", (112, 112))
    for box, start, end in (((30, 16, 80, 58), 200, 90), ((28, 50, 86, 98), 270, 160)):
        ImageDraw.Draw(digit).arc(box, start, end, fill=255, width=10)
    noisy = rows[_TEST_ROWS["pullover"]] + np.random.default_rng(0).normal(0, 30, (28, 28))
    samples |= {
        "strange-digit": digit.reduce(4),
        "strange-blurred": samples["normal-boot"].filter(ImageFilter.GaussianBlur(1.5)),
        "strange-noisy": Image.fromarray(noisy.clip(0, 255).astype(np.uint8)),
        "strange-dark": samples["normal-sneaker"].point(lambda level: level // 4),
    }
    for name, image in samples.items():
        image.save(PACKAGED / "samples" / f"{name}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fashion", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    fashion = parser.parse_args().fashion
    if not fashion.is_dir():
        sys.exit(f"{fashion} is missing: apt-get install dataset-fashion-mnist, or pass --fashion FOLDER")
    write_samples(fashion)
    fit(fashion)
