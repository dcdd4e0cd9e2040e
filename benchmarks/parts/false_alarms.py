"""The share of fresh normal images flagged, where data is scarce or not independent."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from oodflow import Detector
from parts import bench, corruptions

_SCENE_FRAMES = 330
_FRESH = 150

Case = Callable[[np.random.Generator], tuple[list, list]]
"""Gives images to fit on, and fresh ones."""


def run(data: Path, small_sets: int, others: int, spaces: list[str] | None) -> dict:
    pool = bench.frames(data / "cifar10_test.npz", 1000)
    scenes = sorted((data / "magnetic_tile" / "good").iterdir())

    def small(random: np.random.Generator) -> tuple[list, list]:
        chosen = [pool[index] for index in random.permutation(len(pool))]
        return chosen[:200], chosen[200 : 200 + _FRESH]

    def repeated(random: np.random.Generator) -> tuple[list, list]:
        given, fresh = small(random)
        jitter = corruptions.noise(2)
        return [jitter(image, random) for image in given for _ in range(10)], [jitter(image, random) for image in fresh]

    def static_scene(random: np.random.Generator) -> tuple[list, list]:
        scene = np.asarray(Image.open(scenes[random.integers(len(scenes))]).convert("RGB"))
        period, phase = random.uniform(100, _FRESH), random.uniform(0, 2 * np.pi)
        light = 1 + 0.2 * np.sin(2 * np.pi * np.arange(_SCENE_FRAMES + _FRESH) / period + phase)
        video = [corruptions.noise(3)(corruptions.to_bytes(scene * level), random) for level in light]
        return video[:_SCENE_FRAMES], video[_SCENE_FRAMES:]

    return {
        "200_images": _rate("200 images", small, small_sets, spaces),
        "ten_repeats": _rate("ten repeats", repeated, others, spaces),
        "static_scene": _rate("static scene", static_scene, others, spaces),
    }


def _rate(name: str, case: Case, fits: int, spaces: list[str] | None) -> dict:
    alphas, shares, shares_at_5 = [], [], []
    for seed in range(fits):
        given, fresh = case(np.random.default_rng(seed))
        detector = Detector.fit(given, spaces=spaces, seed=seed)
        p_values = np.array([result.p_value for result in detector.score(fresh)])
        alphas.append(detector.alpha)
        shares.append((p_values <= detector.alpha).mean())
        shares_at_5.append((p_values <= 0.05).mean())
    figures = {
        "fits": fits,
        "alpha": np.mean(alphas),
        "flagged": np.mean(shares),
        "standard_error": np.std(shares, ddof=1) / fits**0.5,
        "flagged_at_0.05": np.mean(shares_at_5),
    }
    bench.say(name, figures)
    return figures
