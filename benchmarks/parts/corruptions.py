"""Ways to spoil a uint8 H x W x 3 image. No fit ever sees them."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageFilter

from oodflow.research.likelihoods import shuffle_patches

Corruption = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def to_bytes(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def noise(sigma: float) -> Corruption:
    """A grey image gets grey noise: coloured noise on it would be too easy to see."""

    def add(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        channels = 3 if np.ptp(image, axis=2).any() else 1
        return to_bytes(image + random.normal(0, sigma, (*image.shape[:2], channels)))

    return add


def blur(radius: float) -> Corruption:
    return lambda image, _: np.asarray(Image.fromarray(image).filter(ImageFilter.GaussianBlur(radius)))


def jpeg(image: np.ndarray, _: np.random.Generator) -> np.ndarray:
    Image.fromarray(image).save(buffer := io.BytesIO(), "JPEG", quality=25)
    return np.asarray(Image.open(buffer))


def occlude(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    side = min(image.shape[:2]) // 3
    top, left = (random.integers(length - side) for length in image.shape[:2])
    covered = image.copy()
    covered[top : top + side, left : left + side] = 128
    return covered


def pixelate(image: np.ndarray, _: np.random.Generator) -> np.ndarray:
    return np.asarray(Image.fromarray(image).reduce(2).resize(image.shape[1::-1], Image.Resampling.NEAREST))


MAIN: dict[str, Corruption] = {
    "noise": noise(15),
    "blur": blur(1),
    "jpeg": jpeg,
    "dark": lambda image, _: to_bytes(image * 0.3),
    "shuffle": lambda image, random: shuffle_patches(image, 4, random),
}
OTHERS: dict[str, Corruption] = {
    "pixelate": pixelate,
    "occlude": occlude,
    "upside_down": lambda image, _: image[::-1],
    "swapped_channels": lambda image, _: image[..., ::-1],
}


def apply(corruption: Corruption, images: list[np.ndarray]) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    return [np.ascontiguousarray(corruption(image, random)) for image in images]
