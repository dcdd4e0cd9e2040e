"""Grouping flagged images by their signatures."""

import shutil

import numpy as np
import pytest

from oodflow import Store
from oodflow.inputs.data import Data
from oodflow.scorer import Scorer
from oodflow_worker.jobs.groups import Member, grouped
from support.pictures import noisy, plates, scenes, scratched
from support.processes import ROOT


def members(name, signatures):
    units = signatures / np.linalg.norm(signatures, axis=1, keepdims=True)
    return [Member(f"{name}/{number}", name, None, each, number) for number, each in enumerate(units)]


def test_every_image_of_a_large_batch_is_counted_and_one_like_no_other_is_left_out():
    axes = np.eye(48)
    noise = np.random.default_rng(0).normal(0, 0.05, (2500, 48))
    groups = grouped(
        members("few", axes[0] + noise[:30]) + members("odd", axes[1:3]) + members("many", axes[3] + noise)
    )
    assert [(each.reason, each.count, len(each.filenames)) for each in groups] == [("many", 2500, 200), ("few", 30, 30)]
    assert [f"many/{position}" for position in groups[0].positions] == groups[0].filenames
    assert grouped(members("odd", axes[:3])) == grouped(members("odd", axes[:1])) == []


def test_kinds_that_have_much_in_common_are_told_apart_but_one_kind_is_not_split():
    axes = np.eye(48)
    noise = np.random.default_rng(0).normal(0, 0.08, (2, 20, 48))
    dents = members("dent", 2 * axes[0] + axes[1] + noise[0])
    stains = members("stain", 2 * axes[0] + axes[2] + noise[1, :10])
    assert [(each.reason, each.count) for each in grouped(dents + stains)] == [("dent", 20), ("stain", 10)]
    assert [each.count for each in grouped(members("dent", axes[0] + noise[0]))] == [20]


def test_changes_of_the_whole_image_are_grouped_by_a_detector_without_patches(detector):
    images = [*noisy(scenes(4, seed=1), 30), *scenes(3, seed=2) // 6]
    scored = Scorer(detector, signatures=True).stream(Data(images))
    groups = grouped([Member(each.result.filename, "", None, np.array(each.signature), 0) for each in scored])
    assert [sorted(group.filenames) for group in groups] == [["#0", "#1", "#2", "#3"], ["#4", "#5", "#6"]]


@pytest.mark.parametrize(("release", "name"), [("0.1.0", "pcf"), ("0.2.0", "pcf"), ("0.2.0", "int8")])
def test_a_detector_of_an_earlier_release_gives_signatures_too(release, name, tmp_path):
    shutil.copytree(ROOT / "tests/releases" / release / "store", tmp_path / "store")
    images = [scratched(plates(1, seed=1)[0], (150, 30, 20, 20)), noisy(plates(1)[0], 90)]
    scored = list(Scorer(Store(tmp_path / "store").load(name), signatures=True).stream(Data(images)))
    assert scored[1].result.ood
    for each in scored:
        assert np.linalg.norm(each.signature or 0) == pytest.approx(float(each.result.ood), abs=0.01)
