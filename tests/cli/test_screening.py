import csv
import json

import numpy as np
import pytest
import tifffile
from PIL import Image

from oodflow import Store
from oodflow_service.schemas import DriftReport
from support.pictures import NORMAL, STRANGE, encoded, folder_of, noisy, scenes


def test_drift_and_flags_gate_a_pipeline(oodflow, detector, tmp_path):
    Store(tmp_path / "store").save(detector, "shop")
    for name, images in {"same": scenes(60, 1), "dark": scenes(60, 2) // 3, "few": scenes(5, 3)}.items():
        np.save(name, images)
    assert oodflow("drift", "shop", "same.npy")[0] == 0
    status, printed, _ = oodflow("drift", "shop", "dark.npy")
    assert (status, "darker than all normal images" in printed) == (3, True)
    report = DriftReport.model_validate_json(oodflow("drift", "shop", "dark.npy", "--format", "json")[1])
    assert (report.detector, report.drift, report.moved) == ("shop", True, detector.drift("dark.npy").moved)
    status, _, errors = oodflow("drift", "shop", "few.npy")
    assert (status, "takes 20 different images" in errors) == (1, True)

    (tmp_path / "good.png").write_bytes(NORMAL)
    (tmp_path / "bad.png").write_bytes(STRANGE)
    assert oodflow("score", "demo", "good.png", "--fail-if-flagged")[0] == oodflow("score", "demo", "bad.png")[0] == 0
    assert oodflow("score", "demo", "good.png", "bad.png", "--fail-if-flagged", "--output", "out.csv")[0] == 3
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 3
    (tmp_path / "cut.png").write_bytes(NORMAL[:80])
    status, printed, _ = oodflow("score", "demo", "good.png", "cut.png", "--fail-if-flagged", "--format", "csv")
    assert status == 3
    assert [row["verdict"] for row in csv.DictReader(printed.splitlines())] == ["normal", "error"]


def test_drift_is_the_same_in_files_that_are_sorted_by_brightness(detector):
    images = (scenes(200, 4) * 0.8).astype(np.uint8)
    found = detector.drift(images)
    in_order = detector.drift(images[images.mean((1, 2, 3)).argsort()])
    assert found.drift and found.count == in_order.count == 200
    assert [shift.text for shift in in_order.moved] == [shift.text for shift in found.moved]


def rubble(count, seed):
    """Coloured shapes of several sizes, so that no two pictures share any detail."""
    random = np.random.default_rng(seed)
    layers = (
        np.stack([Image.fromarray(each).resize((64, 64), Image.Resampling.BICUBIC) for each in coarse])
        for coarse in (random.integers(0, 128, (count, side, side, 3), np.uint8) for side in (4, 16))
    )
    return noisy(sum(layers), 2, seed)


def test_an_audit_names_copies_strangers_leaks_and_unreadable_files(oodflow, tmp_path):
    train = folder_of(tmp_path / "train", images := rubble(20, 0))
    planted = {
        "<b>exact.bmp": encoded(images[0], "BMP"),
        "mirrored.jpg": encoded(images[1][:, ::-1].copy(), "JPEG", quality=90),
        "cropped.png": encoded(images[2][5:-3, 6:-2].copy()),
        "digit.png": STRANGE,
        "cut.png": NORMAL[:80],
    }
    for name, data in planted.items():
        (train / name).write_bytes(data)
    folder_of(tmp_path / "test", [images[3], (0.9 * images[4]).astype(np.uint8), *rubble(1, 1)])

    found = json.loads(oodflow("audit", "train", "--against", "test", "--format", "json", "--report", "r.html")[1])
    assert found["copies"] == [
        {"files": ["train/00000.png", "train/<b>exact.bmp"], "exact": True},
        {"files": ["train/00001.png", "train/mirrored.jpg"], "exact": False},
        {"files": ["train/00002.png", "train/cropped.png"], "exact": False},
    ]
    assert found["leaks"] == [["train/00003.png", "test/00000.png"], ["train/00004.png", "test/00001.png"]]
    assert (found["outliers"][0]["filename"], len(found["outliers"])) == ("train/digit.png", 21)
    assert [each["filename"] for each in found["unreadable"]] == ["train/cut.png"]
    page = (tmp_path / "r.html").read_text()
    assert (page.count('src="data:'), "<b>exact." in page) == (21 + 6 + 4, False)

    printed = oodflow("audit", "train/00000.png", "train/<b>exact.bmp")[1]
    assert "exact  train/00000.png, train/<b>exact.bmp" in printed and "too few" in printed


@pytest.mark.parametrize(
    "in_its_units", [lambda levels: levels.astype(np.uint16) + 7400, lambda levels: levels / 9 - 5]
)
def test_an_audit_tells_apart_deep_images_of_a_narrow_range(oodflow, in_its_units):
    first, second = rubble(2, 3)[..., 0] // 8
    for name, levels in {"a": first, "b": second, "c": first, "warmer": first + 9}.items():
        tifffile.imwrite(f"{name}.tif", in_its_units(levels))
    found = json.loads(oodflow("audit", "a.tif", "b.tif", "c.tif", "warmer.tif", "--format", "json")[1])
    assert found["copies"] == [
        {"files": ["a.tif", "c.tif"], "exact": True},
        {"files": ["a.tif", "c.tif", "warmer.tif"], "exact": False},
    ]
