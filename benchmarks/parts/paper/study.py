"""The paper's four data sets, a detector for each in each space, and where the pictures go."""

import argparse
from functools import cached_property

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from oodflow import Detector, Store
from oodflow.flows.density import Density
from oodflow.verdicts.separation import signed_bhattacharyya
from parts import bench, judging

OPPONENTS = {"mnist": "fashion", "fashion": "mnist", "cifar10": "svhn", "svhn": "cifar10"}
_SVHN_TRAINING = 3000
_TEST_IMAGES = 1000


class Study:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.quick = arguments, arguments.quick
        self.names = ["fashion"] if self.quick else list(OPPONENTS)
        self.pictures = arguments.pictures or arguments.cache
        self.pictures.mkdir(parents=True, exist_ok=True)

    def training(self, name: str, most: int | None = None) -> list[np.ndarray]:
        most = 1000 if self.quick else most
        if name == "svhn":
            return bench.frames(self.arguments.data / "svhn_test.npz", _SVHN_TRAINING)[:most]
        if name == "fashion":
            return bench.frames(self.arguments.fashion / "train-images-idx3-ubyte.gz", most)
        return bench.frames(self.arguments.data / f"{name}_train.npz", most)

    @cached_property
    def test(self) -> dict[str, list[np.ndarray]]:
        data = self.arguments.data
        return {
            "mnist": bench.frames(data / "mnist_test.npz", _TEST_IMAGES),
            "fashion": bench.fashion_test(self.arguments, _TEST_IMAGES),
            "cifar10": bench.frames(data / "cifar10_test.npz", _TEST_IMAGES),
            "svhn": bench.frames(data / "svhn_test.npz")[_SVHN_TRAINING:][:_TEST_IMAGES],
        }

    def detector(self, name: str, space: str, seed: int = 0, most: int | None = None, **options: object) -> Detector:
        """Fitted once and kept. Two are shared with `detection.py`."""
        cache, options = self.arguments.cache, {"recipe": self.arguments.recipe} | options
        label = "-".join(map(str, [name, space.partition(":")[0], seed, most, *options.values(), self.quick])).lower()
        if (space, seed, most, options) == ("pixel-ae", 0, None, {"recipe": "fast"}):
            if name == "fashion":
                return Store(cache / "store").load("demo")
            label = "pixel-ae" if name == "cifar10" and not self.quick else label
        images = self.training(name, most)
        return judging.fitted(cache, label, images, spaces=[space], seed=seed, **options)[0]

    def save(self, figure: Figure, name: str) -> None:
        figure.savefig(self.pictures / f"{name}.png", dpi=90)


@torch.no_grad()
def distances(density: Density, normal: Tensor, strange: Tensor) -> dict[str, float]:
    """The signed Bhattacharyya distance between two sets of features: by the flow, and by its Gaussian alone."""
    measures = {"flow": density.log_density, "gaussian": density.gaussian_log_density}
    return {
        name: signed_bhattacharyya(measure(normal).cpu().numpy(), measure(strange).cpu().numpy())
        for name, measure in measures.items()
    }
