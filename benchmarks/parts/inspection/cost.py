"""The time and memory of `oodflow fit`, in a process of its own and with no cache."""

import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image

from parts import bench
from parts.inspection.sets import FITTED, Part


def run(part: Part, factor: int, device: str) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        few, many = (_fit(part, count, Path(folder, str(count)), device) for count in (FITTED, factor * FITTED))
    return {str(FITTED): few, str(factor * FITTED): many, "growth": {key: many[key] / few[key] for key in few}}


def _fit(part: Part, count: int, folder: Path, device: str) -> dict[str, float]:
    """Beyond the photographs at hand, the rest are those, each turned by an angle of its own."""
    (images := folder / "images").mkdir(parents=True)
    angles = np.random.default_rng(0).uniform(0, 360, count) * (np.arange(count) >= len(part.good))
    for number, (path, angle) in enumerate(zip(islice(cycle(part.good), count), angles, strict=True)):
        image = Image.open(path)
        image.rotate(angle, Image.Resampling.BILINEAR, fillcolor=image.getpixel((0, 0))).save(
            images / f"{number}.jpg", quality=90
        )
    started = time.perf_counter()
    command = ["fit", images, "--name", "timed", "--store", folder, "--device", device]
    child = subprocess.Popen([sys.executable, "-m", "oodflow_cli", *command], stdout=sys.stderr)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError("the fit failed")
    bench.say(str(count), figures := {"seconds": time.perf_counter() - started, "gigabytes": usage.ru_maxrss / 2**20})
    return figures
