import json

import numpy as np
import pytest
from PIL import Image

from oodflow import Store
from oodflow.store import PACKAGED
from support.pictures import noisy, scenes

SETS = ["--in", "in.npy", "--out", "$grainy_.npy", "dark.npy"]


@pytest.fixture
def measure(oodflow, detector, tmp_path):
    Store(tmp_path / "store").save(detector, "shop")
    for name, images in {"in": scenes(80, 1), "$grainy_": noisy(scenes(60, 2), 60), "dark": scenes(60, 3) // 8}.items():
        np.save(name, images)
    return lambda command, *arguments: json.loads(oodflow("measure", command, "shop", *arguments)[1])


def test_sample_writes_a_grid(oodflow):
    assert oodflow("sample", "demo", "--count", 6, "--output", "grid.png")[:2] == (0, "")
    assert Image.open("grid.png").size == (3 * 66 - 2, 2 * 66 - 2)


def test_likelihoods(measure):
    normal, grainy, _ = measure("likelihoods", *SETS, "--count", 70, "--plot", "plot.png")["sets"].values()
    assert (normal["count"], grainy["count"]) == (70, 60)
    assert grainy["signed_bhattacharyya"] > 0.3
    assert Image.open("plot.png").format == "PNG"


def test_shuffling_makes_smooth_scenes_unlikely(measure):
    whole, *shuffled = measure("shuffle", "in.npy")["sets"].values()
    assert [each["mean"] < whole["mean"] for each in shuffled] == [True] * 3


def test_lda_tells_dark_from_normal(measure):
    found = measure("lda", "--in", "in.npy", "--out", "dark.npy", "--plot", "plot.png")
    assert min(found["accuracy"], found["sample_accuracy"]) > 0.9


@pytest.mark.slow
def test_samples_of_clothes_lie_nearer_to_clothes_than_to_colour_fields(oodflow):
    """With `demo`, since a briefly trained autoencoder draws only grey."""
    clothes = np.stack([Image.open(path) for path in sorted((PACKAGED / "samples").glob("normal-*"))])
    np.save("in.npy", np.concatenate([clothes, clothes[:, :, ::-1]]))
    np.save("fields.npy", scenes(8))
    near, far = (
        json.loads(oodflow("measure", "frechet", "demo", data, "--count", 8)[1]) for data in ("in.npy", "fields.npy")
    )
    assert near["features"] == far["features"] == "inception"
    assert 0 < near["frechet_distance"] < far["frechet_distance"]
