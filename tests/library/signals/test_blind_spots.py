"""Faults in which every patch is normal."""

import numpy as np
import torch

from oodflow import Detector
from oodflow.encoders.base import Features
from oodflow.signals.base import Encoded, Observations, SignalConfig
from oodflow.signals.count import Count
from parts.folders import kits
from support.pictures import plates, scenes, touches


def fit(images):
    return Detector.fit(images, spaces=["pixel-ae"], epochs=1)


def test_a_wrong_mix_of_loose_parts_is_named():
    detector = fit(kits.loose("coloured", 40, 0))
    found = detector.score(kits.loose("coloured", 8, 1, "wrong_mix"))
    assert {result.reason.partition(" than")[0] for result in found} == {"a less usual mix of colours"}


def test_the_tint_of_one_plain_part_is_no_wild_outlier_of_the_palette():
    detector = fit(plates(20))
    fusion = detector.network.fusion
    palette = fusion.terms_of(detector.feedback.normal)[:, fusion.keys.index("pixel-ae/palette")]
    assert palette.max() < 5


def test_swapped_parts_in_a_tray_are_boxed():
    detector, (good,) = fit(kits.tray("coloured", 40, 0)), kits.tray("coloured", 1, 1)
    first, last = np.s_[50:110, 50:110], np.s_[210:270, 210:270]
    good[first], good[last] = good[last].copy(), good[first].copy()
    (result,) = detector.score(good)
    assert "less in its usual place" in result.reason
    for place in ((60, 60, 40, 40), (220, 220, 40, 40)):
        assert any(touches(region.box, place) for region in result.regions[:2])


def test_a_tolerance_for_moves_does_not_hide_swapped_parts():
    detector = Detector.fit(kits.tray("mixed", 30, 0), preset="fast", resolution=160, epochs=1)
    assert sum(result.ood for result in detector.score(kits.tray("mixed", 10, 2, "swapped"))) >= 9
    assert sum(result.ood for result in detector.score(kits.tray("mixed", 10, 1))) <= 1


def test_a_covered_subject_is_boxed(detector):
    (image,) = scenes(1, seed=1)
    image[4:14, 18:28] = image[9, 23]
    (result,) = detector.score(image, alpha=0.05)
    assert "a blanker patch" in result.reason
    x, y, width, height = result.regions[0].box
    assert 18 <= x < x + width <= 28 and 4 <= y < y + height <= 14


def test_enlarged_pixels_are_named(detector):
    found = detector.score(scenes(5, seed=1)[:, ::2, ::2].repeat(2, 1).repeat(2, 2))
    assert all(result.ood for result in found)
    assert np.mean(["blocks or seams" in result.reason for result in found]) > 0.5


def test_the_count_sees_one_part_more_under_noise_that_hides_it_from_the_distance():
    torch.manual_seed(0)
    background, part = torch.randn(2, 64)

    def observed(images, parts):
        cells = torch.stack([part] * parts + [background] * (200 - parts)) + 0.015 * torch.randn(images, 1, 64)
        patches = cells[:, None] + 0.01 * torch.randn(images, 1, 200, 64)
        tensors = count.observe(Encoded({}, {"net": Features(cells.mean(1), patches)}))
        return Observations(tensors, *torch.zeros(4, images))

    count = Count(SignalConfig(spaces=["net"]))
    count.fit(observed(1000, 10), observed(100, 10), None)
    right, wrong = (observed(100, parts).tensors for parts in (10, 11))
    distances = [(each["mean"] - count.mean).norm(dim=1) for each in (right, wrong)]
    assert (distances[1] > distances[0].quantile(0.9)).float().mean() < 0.7
    assert (count.score(wrong).value > count.score(right).value.quantile(0.9)).float().mean() > 0.95
