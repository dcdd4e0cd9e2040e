"""The paper's four data sets, a flow for each in each space, and where the pictures go."""

import argparse
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from oodflow import Detector, Store
from oodflow.config import FitConfig
from oodflow.flows.choice import choose_flow
from oodflow.flows.density import Density
from oodflow.inputs.frames import Frame
from oodflow.runtimes.arithmetic import seeded
from oodflow.runtimes.training import Stage
from oodflow.scoring.separation import signed_bhattacharyya
from parts import bench, judging
from parts.paper.remembered import Remembered

OPPONENTS = {"mnist": "fashion", "fashion": "mnist", "cifar10": "svhn", "svhn": "cifar10"}
_SVHN_TRAINING = 3000
_TEST_IMAGES = 1000
_CODE_SHAPE = [4, 28, 28]


class Counts(NamedTuple):
    """Images of each set."""

    fitted: int | None = None
    tested: int = _TEST_IMAGES
    shuffled: int = _TEST_IMAGES


_PRETRAINED = {"efficientnet": Counts(3000, 500, 300), "perceptual-ae": Counts(1000, 200, 100)}
"""One core takes 0.1 s and 1.6 s over an image."""


class Fitted(NamedTuple):
    encode: Callable[[list[Frame]], Tensor]
    density: Density

    @torch.no_grad()
    def log_likelihoods(self, frames: list[Frame]) -> np.ndarray:
        return self.density.log_density(self.encode(frames)).cpu().numpy()


class Study:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.quick = arguments, arguments.quick
        self.names = ["fashion"] if self.quick else list(OPPONENTS)
        self.pictures = arguments.pictures or arguments.cache
        self.pictures.mkdir(parents=True, exist_ok=True)
        self.encoder = cache(partial(Remembered, cache=arguments.cache))

    def counts(self, space: str) -> Counts:
        return _PRETRAINED.get(space, Counts()) if self.arguments.recipe == "fast" else Counts()

    def fitted(self, name: str, space: str) -> Fitted:
        if space in _PRETRAINED:
            return Fitted(self.encoder(space), self._flow_alone(name, space))
        found = self.detector(name, space).space()
        return Fitted(partial(found.embeddings, stage=Stage()), found.density)

    def training_features(self, name: str, space: str) -> Tensor:
        return self.encoder(space)(bench.framed(self.training(name, self.counts(space).fitted)))

    def _flow_alone(self, name: str, space: str) -> Density:
        """With no detector around it, so that none of the slow features is spent on calibration."""
        features, plan = self.training_features(name, space), FitConfig(recipe=self.arguments.recipe)
        shape = _CODE_SHAPE if space == "perceptual-ae" else [features.shape[1]]
        path = self.arguments.cache / f"flow-{name}-{space}-{len(features)}-{plan.recipe}.pt"
        with seeded(0, features.device):
            density = choose_flow(space, features.shape[1], len(features), plan).build(shape)
            if path.exists():
                density.load_state_dict(torch.load(path))
            else:
                held_out = min(len(features) // 10, 1000)
                density.to(features.device).fit(features[held_out:], features[:held_out], Stage())
                torch.save(density.state_dict(), path)
        return density.to(features.device)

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

    def detector(self, name: str, space: str, most: int | None = None, **options: object) -> Detector:
        """Fitted once and kept. Two are shared with `detection.py`."""
        cache, options = self.arguments.cache, {"recipe": self.arguments.recipe} | options
        label = "-".join(map(str, [name, space, most, *options.values(), self.quick])).lower()
        if (space, most, options) == ("pixel-ae", None, {"recipe": "fast"}):
            if name == "fashion":
                return Store(cache / "store").load("demo")
            label = "pixel-ae" if name == "cifar10" and not self.quick else label
        images = self.training(name, most)
        return judging.fitted(cache, label, images, spaces=[space], **options)[0]

    def save(self, figure: Figure, name: str) -> None:
        figure.savefig(self.pictures / f"{name}.png", dpi=90)


@torch.no_grad()
def log_densities(density: Density, *sets: Tensor) -> dict[str, list[np.ndarray]]:
    """Of each set of features: by the flow, and by its Gaussian alone."""
    measures = {"flow": density.log_density, "gaussian": density.gaussian_log_density}
    return {name: [measure(each).cpu().numpy() for each in sets] for name, measure in measures.items()}


def distances(density: Density, normal: Tensor, strange: Tensor) -> dict[str, float]:
    """The signed Bhattacharyya distance between two sets of features, by each of those."""
    return {name: signed_bhattacharyya(*sets) for name, sets in log_densities(density, normal, strange).items()}
