"""Changes that should not matter, products in one folder, and what a fit says that it can catch."""

import numpy as np
import pytest
from PIL import Image

from oodflow import Detector, Store
from oodflow.fitting import products
from oodflow.fitting.tolerance import Tolerance
from support.flanges import flange
from support.pictures import folder_of, noisy, plates, scratched, touches

SIZE = (192, 144)
SMALL = {"preset": "fast", "resolution": 192, "epochs": 1, "device": "cpu"}


def flanges(seeds):
    return [np.asarray(flange(seed).resize(SIZE, Image.Resampling.BOX)) for seed in seeds]


def dented(image, number):
    """A small dark mark somewhere on the ring."""
    angle = 2.4 * number
    return scratched(image, (round(93 + 36 * np.cos(angle)), round(69 + 36 * np.sin(angle)), 5, 5))


def flagged(detector, images, alpha=None):
    return np.mean([result.ood for result in detector.score(images, alpha=alpha)])


@pytest.fixture(scope="module")
def fresh():
    return flanges(range(200, 230))


@pytest.fixture(scope="module")
def station():
    """Fitted on a hundred good flanges, one of which has a blue rag lying beside it."""
    images = flanges(range(100))
    images[7] = images[7].copy()
    images[7][100:140, 5:45] = (30, 60, 220)
    return Detector.fit(images, **SMALL)


@pytest.mark.slow
class TestAtTheDefaultAlpha:
    def test_small_defects_are_caught_though_the_folder_holds_one_odd_image(self, station, fresh):
        assert station.alpha == 0.01
        assert flagged(station, [dented(image, number) for number, image in enumerate(fresh)]) >= 0.9
        assert flagged(station, fresh) <= 1 / 30
        assert station.manifest.images.capped[0] == "#7"

    def test_good_parts_pass_in_other_light_and_a_little_moved(self, station, fresh):
        random = np.random.default_rng(0)
        next_day = [
            np.roll(image * random.uniform(0.9, 1.1) * random.uniform(0.98, 1.02, 3), random.integers(-2, 3, 2), (0, 1))
            for image in fresh
        ]
        assert flagged(station, np.clip(next_day, 0, 255).astype(np.uint8)) <= 2 / 30
        assert flagged(station, (np.array(fresh) + np.array([1, 0, -1])).clip(0, 255).astype(np.uint8)) <= 1 / 30

    def test_drift_reports_a_steady_change_that_single_verdicts_forgive(self, station, fresh):
        dimmer = (np.array(fresh) * 0.92).astype(np.uint8)
        assert flagged(station, dimmer) <= 0.1
        assert "darker" in station.drift(dimmer).moved[0].text
        assert not station.drift(fresh).drift

    @pytest.mark.parametrize(
        ("change", "words"),
        [
            (lambda image: (image * 0.55).astype(np.uint8), "% darker than normal images"),
            (lambda image: np.roll(image, 24, axis=1), "moved by about 12% to the right"),
            (lambda image: noisy(image, 20), "noisy"),
            (lambda image: image // 64, "a black frame"),
            (lambda image: plates(1)[0], "another subject"),
            (lambda image: dented(image, 0), "a flaw here"),
        ],
        ids=["dim", "moved", "noisy", "black", "other", "flaw"],
    )
    def test_the_reason_is_one_that_a_technician_can_act_on(self, station, fresh, change, words):
        (result,) = station.score(change(fresh[0]))
        assert words in result.reason
        if "moved" not in words:  # what a move brings into view is a place of its own
            assert bool(result.regions) == (words == "a flaw here")

    def test_the_fit_says_what_it_can_catch(self, station):
        planted = station.manifest.images.planted
        assert [each.width for each in planted] == [8, 16, 32]
        assert planted[-1].caught == planted[-1].planted == 8


def test_a_fit_that_can_catch_little_says_so():
    """Every image has spots of its own, so one more is nothing new."""
    random = np.random.default_rng(0)
    images = np.full((12, 128, 128), 160, np.uint8)
    for image in images:
        for x, y, radius in random.uniform((0, 0, 3), (128, 128, 18), (12, 3)):
            image[np.hypot(*(np.indices(image.shape) - np.array([y, x])[:, None, None])) < radius] = 100
    summary = Detector.fit(list(images), spaces=["resnet18"], resolution=128, tolerance="none").manifest.images
    assert "missed most of the planted spots" in summary.warnings[0]


def test_a_rare_second_product_is_named_and_raises_no_threshold_for_the_first(oodflow, tmp_path):
    folder_of(tmp_path / "line", [*plates(30)[:, :72, :96], *(image[::2, ::2] for image in flanges(range(5)))])
    status, _, notes = oodflow("fit", "line", "--name", "line", "--space", "resnet18", "--resolution", 96)
    assert status == 0
    assert "It found 2 products or views" in notes
    assert "  5 images, such as line/00030.png" in notes

    detector = Store().load("line")
    flaw = (60, 30, 7, 7)
    found = detector.score([scratched(image, flaw) for image in plates(10, seed=1)[:, :72, :96]])
    assert all(result.ood and touches(result.regions[0].box, flaw) for result in found)
    assert flagged(detector, [image[::2, ::2] for image in flanges(range(5, 10))]) <= 0.2


@pytest.mark.parametrize("sizes", [[100], [34, 6], [40, 30, 30], [97, 3]])
def test_products_are_the_groups_with_clear_gaps_and_a_few_strays_are_none(sizes):
    random = np.random.default_rng(0)
    centres = 3 * random.normal(size=(len(sizes), 32))
    found = products.centres(np.repeat(centres, sizes, axis=0) + random.normal(size=(sum(sizes), 32)))
    assert len(found) == sum(size >= products.LEAST_IMAGES for size in sizes)
    for centre in centres[: len(found)]:
        assert np.linalg.norm(found - centre, axis=1).min() < 4


def test_variants_stay_within_the_tolerance_and_spare_the_levels_of_deep_images():
    random = np.random.default_rng(0)
    grey = Image.new("RGB", (100, 100), (100,) * 3)
    levels = np.array([np.asarray(Tolerance.named("normal", False).draw(random)(grey)).mean() for _ in range(60)])
    assert 87 < levels.min() < 93 and 107 < levels.max() < 113
    deep = Tolerance.named("wide", deep=True)
    assert all((np.asarray(deep.draw(random)(grey)) == 100).all() for _ in range(20))
    assert deep.shift == 0.05
    assert Tolerance.named("none", deep=False) is None
