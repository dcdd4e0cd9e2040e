"""The share of fresh normal images flagged, where images are few, copied, or have been taught."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from oodflow import Detector
from oodflow.scoring import conformal
from parts import bench
from parts.folders import kits

ALPHAS = (0.05, 0.01)
_POOL, _FRESH, _FRESH_TRAYS = 6000, 1000, 400
_TAUGHT = 5
_EPOCHS = 2
"""Of the autoencoder, which would otherwise take half of the time."""
_TRAY_SIDE = 96

Fit = Callable[..., Detector]
Trial = tuple[str, Detector, list]
"""A case's name, its detector, and fresh normal images."""


def run(data: Path, fits: int, cases: list[str], device: str) -> dict:
    pool, rows = bench.frames(data / "cifar10_train.npz", _POOL), defaultdict(list)
    for seed in range(fits):
        shuffled = [pool[index] for index in np.random.default_rng(seed).permutation(_POOL)]
        fit = partial(Detector.fit, seed=seed, epochs=_EPOCHS, device=device)
        for case in cases:
            for name, detector, fresh in CASES[case](fit, shuffled, seed):
                p_values, images = np.array([r.p_value for r in detector.score(fresh)]), detector.manifest.images
                for alpha in (each for each in ALPHAS if conformal.flagged_ranks(each, images.calibration)):
                    low, high = detector.manifest.interval_at(alpha)
                    rate = np.mean(p_values <= alpha)
                    # These images cannot tell a rate below one of them from none.
                    rows[f"{name} at {alpha}"].append((rate, low <= max(rate, 1 / len(fresh)) and rate <= high))
        bench.say(
            f"after {seed + 1} fits", figures := {name: _summary(*np.array(each).T) for name, each in rows.items()}
        )
    return figures


def _summary(rates: np.ndarray, held: np.ndarray) -> dict:
    return {
        "flagged": rates.mean(),
        "standard_error": rates.std() / len(rates) ** 0.5,
        "interval_held": int(held.sum()),
    }


def _clean(count: int):
    def trials(fit: Fit, pool: list, seed: int) -> Iterator[Trial]:
        detector = fit(pool[:count])
        yield f"{count} images", detector, pool[-_FRESH:]
        if count == 100:
            yield (
                "after teach",
                _taught(detector, pool[300:500], [each[::-1] for each in pool[:_TAUGHT]]),
                pool[-_FRESH:],
            )

    return trials


def _copies(fit: Fit, pool: list, seed: int) -> Iterator[Trial]:
    folder = [copy for image in pool[500:600] for copy in _five_times(Image.fromarray(image))]
    shuffled = [folder[index] for index in np.random.default_rng(seed).permutation(len(folder))]
    yield "100 images, five times each", fit(shuffled), pool[-_FRESH:]


def _trays(fit: Fit, _: list, seed: int) -> Iterator[Trial]:
    """These are large enough to be searched, so the bank of patches decides."""
    trays = [Image.fromarray(each).resize((_TRAY_SIDE,) * 2) for each in kits.tray("mixed", 100 + _FRESH_TRAYS, seed)]
    yield "100 trays", fit(trays[:100], preset="fast", resolution=_TRAY_SIDE), trays[100:]


def _taught(detector: Detector, normal: list, defects: list) -> Detector:
    strangest = np.argsort([-result.score for result in detector.score(normal)])[:_TAUGHT]
    return detector.teach(fine=[normal[index] for index in strangest], defect=defects)


def _five_times(image: Image.Image) -> list[Image.Image]:
    image.save(file := io.BytesIO(), "JPEG", quality=75)
    light = ImageEnhance.Brightness(image)
    return [image, ImageOps.mirror(image), Image.open(file), light.enhance(0.7), light.enhance(1.3)]


CASES = {"30": _clean(30), "100": _clean(100), "300": _clean(300), "copies": _copies, "trays": _trays}
