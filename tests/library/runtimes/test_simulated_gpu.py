"""The paths that a GPU takes, under its rules about devices, on a machine that has none."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

from oodflow import Detector, Store
from oodflow.errors import InputError
from oodflow.evaluation.evaluation import Judge
from support.pictures import encoded, folder_of, plates, scenes, scratched
from support.simulated_gpu import simulated_gpu

RELEASES = Path(__file__).parents[2] / "releases"
FLAWED = [scratched(image, (150, 30, 10, 10)) for image in plates(5, seed=1)]


def scores(detector, images):
    return [result.score for result in detector.score(images, explain=True)]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda tensor: tensor + torch.ones(2),
        lambda tensor: (2 * tensor)[:1].numpy(),
        lambda tensor: np.asarray(tensor),
        lambda tensor: torch.ones(2)[tensor > 0],
    ],
)
def test_the_simulation_refuses_what_a_gpu_does(mistake):
    with simulated_gpu(), pytest.raises(AssertionError):
        mistake(torch.ones(2, device="cuda"))


@pytest.mark.slow
def test_a_float16_detector_is_fitted_taught_and_calibrated_there_and_scores_the_same_on_a_cpu(tmp_path):
    mask = np.full((128, 192), 255, np.uint8)
    mask[60:90, 60:90] = 0
    marked = np.zeros_like(mask)
    marked[30:40, 150:160] = 255
    folder_of(tmp_path / "defects/scratch", FLAWED[:3])
    folder_of(tmp_path / "masks/scratch", [marked])
    files = [encoded(image) for image in (*plates(2, seed=2), *FLAWED[3:])]
    with simulated_gpu():
        fitted = Detector.fit(plates(10), precision="float16", resolution=64, mask=mask, epochs=1, device="cuda")
        taught = fitted.teach(defect=tmp_path / "defects", masks=tmp_path / "masks", fine=plates(1, seed=3)[0, ::-1])
        calibrated = taught.calibrate(plates(50, seed=4))
        found = scores(calibrated, files)
        Store(tmp_path / "store").save(calibrated, "part")
        assert scores(Store(tmp_path / "store").load("part@1", device="cuda"), files) == pytest.approx(found)
        pickled = pickle.dumps(calibrated)
    assert scores(pickle.loads(pickled), files) == pytest.approx(found, abs=0.3, rel=0.03)


def test_jpegs_that_were_fitted_on_are_recognised_although_the_gpu_decodes_other_pixels():
    files = [encoded(image, "JPEG") for image in scenes(10, side=520)]
    with simulated_gpu():
        fitted = Detector.fit(files, spaces=["resnet18"], resolution=64, precision="float16", device="cuda")
        assert np.isfinite(scores(fitted, files[:2])).all()
        with pytest.raises(InputError, match="10 were fitted on"):
            fitted.drift(files)
        with pytest.raises(InputError, match="fitted on 10"):
            Judge(fitted).score("normal", files)


@pytest.mark.slow
@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_what_a_release_stored_scores_the_same_there(release):
    store = Store(RELEASES / release / "store")
    image = RELEASES / release / "images/normal.png"
    expected = scores(store.load("default", device="cpu"), image)
    with simulated_gpu():
        loaded = store.load("default", device="cuda")
        assert scores(loaded, image) == pytest.approx(expected, abs=0.01)
        assert scores(loaded.teach(alpha=0.2), image) == pytest.approx(expected, abs=0.01)
