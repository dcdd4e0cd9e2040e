"""Folders as users keep them: small, with copies, with labels, with a few defects."""

import io
from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from scipy import ndimage

from oodflow import Detector, OodflowError
from oodflow.config import FitConfig
from oodflow.fitting import duplicates, labels, sample
from oodflow.fitting.split import split_for_fit
from oodflow.inputs.data import Data
from oodflow.inputs.decode import decode
from oodflow.inputs.view import WHOLE
from oodflow.progress import silent
from parts.folders import kits
from support.pictures import encoded, folder_of, noisy, plates, scenes


def copies_of(pixels):
    image = Image.fromarray(pixels)
    light, jpeg = ImageEnhance.Brightness(image), Image.open(io.BytesIO(encoded(image, "JPEG", quality=80)))
    return [ImageOps.mirror(image), light.enhance(0.7), image, jpeg, light.enhance(1.3), image.rotate(90, expand=True)]


def grouped(images):
    return duplicates.copies([decode(np.asarray(image)) for image in images]).sure


def test_copies_are_found_under_any_names_and_the_original_is_kept():
    folder = [copy for image in plates(25) for copy in copies_of(image)]
    order = np.random.default_rng(0).permutation(len(folder))
    found = [order[rows] for rows in grouped([folder[index] for index in order])]
    assert sorted(map(sorted, found)) == np.arange(150).reshape(25, 6).tolist()
    assert {rows[0] % 6 for rows in found} == {2}


@pytest.mark.parametrize(
    "images",
    [
        plates(60),
        kits.tray("steel", 40, 0),
        noisy(plates(1).repeat(60, 0), 3),
        np.arange(12).repeat(64).reshape(-1, 8, 8),
    ],
    ids=["plates", "trays", "one still scene", "blank"],
)
def test_what_a_fixed_camera_sees_is_not_copies(images):
    assert len(grouped(np.array(images, np.uint8))) == len(images)


def test_a_burst_counts_once():
    found = grouped(noisy(scenes(100).repeat(10, axis=0), 2))
    assert [sorted(rows) for rows in found] == np.arange(1000).reshape(100, 10).tolist()


@pytest.mark.parametrize(
    ("folders", "meant"),
    [
        (["set/train/good", "set/test/good", "set/test/scratch", "set/ground_truth/scratch"], "set/train/good"),
        (["train/good", "test/stain"], "train/good"),
        (["line/NG", "line/OK"], "line/OK"),
        (["a\\0_normal", "a\\1_defective"], "a/0_normal"),
        (["part/fit", "part/defect/crack"], "part/fit"),
        (["set/train/good", "set/test/good"], None),
        (["defects/monday", "defects/tuesday"], None),
        (["train/cats", "test/cats"], None),
        (["masks"], None),
        ([""], None),
    ],
)
def test_the_root_of_a_labelled_set_is_refused(folders, meant):
    if meant is None:
        assert labels.check(Counter(folders)) == []
        return
    with pytest.raises(OodflowError, match=f"Did you mean {meant}\\?"):
        labels.check(Counter(folders), named={"set", "line", "part", "."})


def test_the_command_warns_names_copies_and_its_counts_add_up(oodflow, tmp_path):
    folder_of(tmp_path / "set/train/good", [*scenes(10), scenes(10)[0], scenes(10)[1][:, ::-1]])
    (folder_of(tmp_path / "set/test/stain", scenes(2, seed=1)) / "cut.png").write_bytes(b"x")
    status, _, notes = oodflow("fit", "set", "--name", "few", "--space", "pixel-ae", "--epochs", 1)
    assert (status, "Did you mean set/train/good?" in notes, "few" in oodflow("detectors")[1]) == (1, True, False)
    status, _, notes = oodflow("fit", "set/train", "set/test/", "--name", "few", "--space", "pixel-ae", "--epochs", 1)
    assert status == 0
    assert "Of 15 images: 12 for training and calibration in turn, 1 unreadable, 1 duplicates, 1 copies of the" in notes
    assert "00011.png: a copy of set/train/good/00001.png" in notes
    assert "The smallest alpha that these images allow is 0.077" in notes
    assert notes.endswith("Did you mean set/train/good?\n")


def test_ten_images_make_a_detector_and_a_hundred_reach_one_percent():
    few, more = (Detector.fit(scenes(count), spaces=["pixel-ae"], epochs=1) for count in (10, 100))
    assert (few.alpha, more.alpha) == (0.091, 0.01)
    assert few.score(noisy(scenes(1, seed=1), 40))[0].ood
    low, high = more.false_alarm_interval
    p_values = np.array([result.p_value for result in more.score(scenes(1000, seed=1))])
    assert low <= np.mean(p_values <= 0.01) <= high
    assert p_values.mean() == pytest.approx(0.5, abs=0.08)


def lookalikes(count, seed):
    """Parts of one make, each with a grain of its own, in which a third share a stain: near, but no copies."""
    stains = scenes(count, seed, side=96).astype(float)
    stains[: count // 3] = stains[0]
    return noisy(ndimage.gaussian_filter(stains, (0, 2, 2, 0)), 5, seed)


def test_parts_that_only_look_alike_are_all_kept_and_a_few_such_share_a_fold():
    many = lookalikes(30, seed=0)
    assert len(grouped(many)) == 30

    few = np.concatenate([lookalikes(9, seed=1), scenes(31, seed=2, side=96)])
    examples, summary = sample.draw(Data(few), WHOLE, 0, silent)
    examples = sample.one_of_each_scene(examples, summary)
    split_for_fit(examples, FitConfig()).assign_groups(examples)
    assert (len(examples), summary.repeats) == (40, 0)
    assert len({(example.group, example.fold) for example in examples[:3]}) == 1
    assert len({example.group for example in examples}) == 38
