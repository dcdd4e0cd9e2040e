"""The parts of the search for defects, against answers that are known."""

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score
from torch.nn.functional import normalize

from oodflow import Result
from oodflow.config import BankSize, FitConfig
from oodflow.encoders import resnet
from oodflow.evaluation.pixels import PixelCounts
from oodflow.explain import boxes
from oodflow.fitting import presets
from oodflow.inputs.formats.upright import Upright
from oodflow.inputs.frames import Frame
from oodflow.inputs.view import View
from oodflow.signals.bank import Bank
from oodflow.signals.coreset import k_centres
from support.pictures import noisy


@pytest.mark.parametrize(("rows", "count"), [(2000, 700), (40, 39)])
def test_the_coreset_is_the_plain_greedy_one(rows, count):
    points = torch.randn(rows, 6, generator=torch.Generator().manual_seed(0)).double()
    chosen, between = [int((points - points.mean(0)).norm(dim=1).argmax())], torch.cdist(points, points)
    nearest = between[chosen[0]]
    while len(chosen) < count:
        chosen.append(int(nearest.argmax()))
        nearest = nearest.minimum(between[chosen[-1]])
    assert k_centres(points, count).tolist() == chosen


def test_a_coreset_of_equal_points_takes_each_once():
    assert len(set(k_centres(torch.ones(900, 3), 800).tolist())) == 800


def test_a_hidden_fold_is_as_if_it_had_never_been_offered():
    torch.manual_seed(0)
    offered = list(normalize(torch.randn(5, 30, 16), dim=-1).half())
    size = BankSize(100)
    (whole, _), (without, _) = Bank.of(offered, [0, 1, 2, 3, 4], size), Bank.of(offered[:4], [0, 1, 2, 3], size)
    patches = offered[4].float()
    torch.testing.assert_close(whole.distances(patches, 4), without.distances(patches), atol=1e-4, rtol=0)
    assert whole.distances(patches).median() < without.distances(patches).min() / 10


def test_a_distance_does_not_jump_where_the_neighbours_change():
    torch.manual_seed(0)
    bank, _ = Bank.of(list(normalize(torch.randn(5, 40, 16), dim=-1).half()), [0, 1, 2, 3, 4], BankSize(200))
    start, end = torch.randn(2, 16)
    coarse, fine = (
        bank.distances(normalize(start.lerp(end, torch.linspace(0, 1, steps)[:, None]))).diff().abs().max()
        for steps in (2000, 20_000)
    )
    assert fine < coarse / 4


@torch.no_grad()
def test_tiles_have_no_seams(monkeypatch):
    encoder = resnet.ResNetEncoder("resnet18", torch.device("cpu"), None)
    encoder.build({"features": 384, "detailed": True})
    frame = View(size=(336, 320), resolution=336).frame(
        Upright.of(Image.fromarray(noisy(np.full((320, 336, 3), 128), 50)))
    )
    whole = encoder.encode([frame]).grids[0]
    monkeypatch.setattr(resnet, "_TILE_CELLS", 11)
    torch.testing.assert_close(encoder.encode([frame]).grids[0], whole, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("size", "asked", "detail", "flaw"),
    [
        ((768, 768), None, (384, 384), 16),
        ((500, 1260), None, (240, 608), 17),
        ((4000, 3000), 9000, (4000, 3008), 8),
    ],
)
def test_the_detail_keeps_the_shape_up_to_the_cameras_own_size(size, asked, detail, flaw):
    view = presets.with_resolution(View(size=size), FitConfig(resolution=asked))
    assert view.frame(Upright.of(Image.new("L", size))).detail.shape[1::-1] == detail
    assert view.smallest_flaw == flaw


def test_a_sliver_costs_no_more_than_a_usual_image():
    view = View(size=(768, 768), resolution=384)
    assert view.frame(Upright.of(Image.new("L", (2_000_000, 1)))).detail.shape == (16, 1536, 3)


def test_regions_come_strongest_first_in_pixels_of_the_original():
    heat, frame = np.zeros((10, 10)), Frame(np.zeros(0), (400, 300), (100, 50, 200, 100))
    heat[1, 1], heat[6:8, 5:8], heat[6, 8], heat[3, 8] = 1.5, 4, 2, 0.9
    found = [(region.box, region.score) for region in boxes.regions(heat, frame)]
    assert found == [((200, 110, 60, 20), 4), ((120, 60, 20, 10), 1.5)]
    whole = boxes.over_the_whole(heat, frame)
    assert whole.shape == (30, 20)
    assert np.array_equal(whole[5:15, 5:15], heat) and whole.sum() == pytest.approx(heat.sum())


def test_pixel_auroc_counts_pixels_and_aupro_counts_defects():
    mask, heat = np.zeros((64, 64), bool), np.random.default_rng(0).uniform(0, 1, (64, 64))
    mask[:30, :30] = mask[50:52, 50:52] = True
    heat[:30, :30], heat[50:52, 50:52] = 2, -1
    (counts := PixelCounts()).add_strange(heat, (64, 64), mask, Result(filename=""))
    found = counts.location(PixelCounts())
    assert found.pixel_auroc == pytest.approx(roc_auc_score(mask.ravel(), heat.ravel()))
    assert found.aupro == pytest.approx(0.5, abs=0.001)


def test_small_images_get_a_larger_backbone_in_place_of_a_thorough_search():
    small, large = (presets.with_resolution(View(size=(side, side)), FitConfig()) for side in (32, 64))
    assert presets.with_spaces(FitConfig(), small).spaces == ("pixel-ae", "dinov2")
    assert presets.with_spaces(FitConfig(preset="thorough"), small).spaces == ("pixel-ae", "hf:facebook/dinov2-base")
    assert presets.with_spaces(FitConfig(preset="thorough"), large).spaces == ("pixel-ae", "dinov2", "resnet18")
