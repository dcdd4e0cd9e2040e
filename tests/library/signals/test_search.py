"""The parts of the search for defects, against answers that are known."""

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score
from torch.nn.functional import normalize

from oodflow import Result
from oodflow.config import FitConfig
from oodflow.encoders import resnet
from oodflow.encoders.base import FitContext
from oodflow.evaluation.pixels import PixelCounts
from oodflow.explain import boxes
from oodflow.fitting import presets
from oodflow.inputs.formats.upright import Upright
from oodflow.inputs.frames import Frame
from oodflow.inputs.view import View
from oodflow.runtimes.batching import stacked
from oodflow.signals.bank import BankConfig, MemoryBank
from oodflow.signals.base import Observations
from oodflow.signals.coreset import k_centres
from support.pictures import noisy

CPU = torch.device("cpu")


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


def bank_of(offered, size):
    """Images are dealt into five folds in turn. Gives the bank and its suspects."""
    bank = MemoryBank(BankConfig(size=size, components=96, nearest=8))
    rows = torch.arange(len(offered))
    return bank, bank.fit(normalize(offered, dim=-1).half(), Observations({}, rows, rows % 5, 0 * rows, rows))


def test_a_hidden_image_is_as_if_it_had_never_been_offered():
    torch.manual_seed(0)
    offered = torch.randn(5, 30, 16)
    whole, _ = bank_of(offered, 100)
    without, _ = bank_of(offered[:4], 80)
    patches = normalize(offered[4], dim=-1)
    hidden = whole(patches, torch.full((30,), 4), rows=7).distances
    torch.testing.assert_close(hidden, without(patches).distances, atol=1e-4, rtol=0)
    assert whole(patches).distances.median() < without(patches).distances.min() / 10


def test_a_distance_does_not_jump_where_the_neighbours_change():
    torch.manual_seed(0)
    bank, _ = bank_of(torch.randn(5, 40, 16), 200)
    start, end = torch.randn(2, 16)
    coarse, fine = (
        bank(normalize(start.lerp(end, torch.linspace(0, 1, steps)[:, None]))).distances.diff().abs().max()
        for steps in (2000, 20_000)
    )
    assert fine < coarse / 4


def test_the_bank_leaves_out_what_only_a_strange_image_shows():
    torch.manual_seed(0)
    usual, flaw = torch.randn(2, 16)
    offered = usual + 0.1 * torch.randn(40, 30, 16)
    offered[17, :3] = flaw + 0.1 * torch.randn(3, 16)
    bank, suspects = bank_of(offered, 1200)
    near, far = bank(normalize(torch.stack([usual, flaw]))).distances
    assert suspects[0] == 17
    assert far > 50 * near
    assert len(bank.patches) > 1100


@pytest.mark.parametrize("layers", [(1, 2), (2, 3)])
@torch.no_grad()
def test_tiles_have_no_seams(monkeypatch, layers):
    view = View(size=(336, 320), resolution=336)
    config = resnet.ResNetEncoder.create("resnet18", FitContext(FitConfig(), view, []), CPU).config
    encoder = resnet.ResNetEncoder(config.model_copy(update={"layers": layers}), CPU, {})
    frame = view.frame(Upright.of(Image.fromarray(noisy(np.full((320, 336, 3), 128), 50))))
    inputs = stacked([frame], encoder.inputs, CPU)
    whole = encoder(inputs).patches
    monkeypatch.setattr(resnet, "_TILE", 176)
    torch.testing.assert_close(encoder(inputs).patches, whole, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("size", "asked", "detail", "flaw"),
    [
        ((768, 768), None, (336, 336), 19),
        ((500, 1260), None, (208, 528), 19),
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
