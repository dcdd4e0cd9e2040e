"""Small defects, and where they are."""

import csv
import io
import itertools
import json

import numpy as np
import pytest
from PIL import Image, ImageFilter

from oodflow import Detector, OodflowError, Store
from support.pictures import assert_same_results, encoded, folder_of, noisy, plates, scratched, touches

FLAW = (150, 30, 10, 10)
GOOD = plates(12, seed=1)
BAD = scratched(GOOD[0], FLAW)


def test_the_default_detector_boxes_a_small_defect_and_scores_the_same_however_it_is_asked(tmp_path):
    Store(tmp_path).save(fitted := Detector.fit(plates(20), epochs=2, resolution=192), "default")
    detector, images = Store(tmp_path).load("default"), [BAD, *GOOD[1:4]]
    together = detector.score(images, explain=True)

    assert detector.spaces == ["pixel-ae", "dinov2", "resnet18"]
    assert together[0].heatmap.signal == "dinov2+resnet18/patches"
    assert together[0].reason == "a flaw here"
    assert together[0].ood and touches(together[0].regions[0].box, FLAW)
    assert_same_results([fitted.score(image)[0].to_dict() for image in images], [r.to_dict() for r in together])


@pytest.mark.slow
def test_the_thorough_preset_boxes_a_small_defect_at_its_own_resolution(monkeypatch):
    monkeypatch.setattr("oodflow.fitting.planted._IMAGES", 1)  # they only feed the summary, and take half of this fit
    detector = Detector.fit(plates(12), preset="thorough", tolerance="none", epochs=1)
    good, bad = detector.score([GOOD[1], BAD])

    assert detector.view.detail_area == pytest.approx(448**2, rel=0.01)
    assert bad.ood and touches(bad.regions[0].box, FLAW)
    assert good.score < bad.score / 2


def test_small_images_pay_for_no_search():
    detector = Detector.fit([image[:32, :32] for image in plates(50)], preset="fast", epochs=1)
    assert detector.smallest_flaw is None
    assert not any(encoder.has_patches for encoder in detector.network.spaces.values())


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
@pytest.mark.parametrize(("format", "zoom"), [("PNG", 1), ("JPEG", 6)])
def test_a_box_is_in_pixels_of_the_upright_original(inspector, orientation, format, zoom):
    undo = {1: lambda a: a, 3: lambda a: a[::-1, ::-1], 6: np.rot90, 7: lambda a: a[::-1, ::-1].swapaxes(0, 1)}
    (exif := Image.Exif())[274] = orientation
    stored = np.ascontiguousarray(undo[orientation](BAD.repeat(zoom, 0).repeat(zoom, 1)))
    options = {"quality": 100, "subsampling": 0} if format == "JPEG" else {}
    (result,) = inspector.score(encoded(stored, format, exif=exif, **options))
    x, y, width, height = result.regions[0].box
    assert touches((x, y, width, height), [zoom * each for each in FLAW])
    assert width * height < stored[..., 0].size / 4


def test_the_heat_map_keeps_the_shape_and_agrees_with_the_verdict(inspector):
    for alpha in (0.05, 0.5):
        for result in inspector.score([BAD, *GOOD], alpha=alpha, explain=True):
            heat = np.array(result.heatmap.values)
            assert heat.shape == (16, 24)
            assert result.ood or (heat.max() <= 1 and result.regions == [] and result.reason is None)
            assert not result.regions or result.regions[0].score == pytest.approx(heat.max(), abs=0.011)
            assert all(region.score > 1 for region in result.regions)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda image: Image.fromarray(image).filter(ImageFilter.GaussianBlur(3)), "out of focus"),
        (lambda image: noisy(image, 30), "noisy"),
        (lambda image: image // 4, "darker"),
    ],
)
def test_a_fault_of_the_whole_image_is_named_and_gets_no_box(inspector, spoil, words):
    for result in inspector.score([spoil(image) for image in GOOD[:3]]):
        assert (result.ood, words in result.reason, result.regions) == (True, True, [])


def test_nothing_outside_the_region_or_under_the_mask_moves_a_signal(tmp_path):
    mask = np.full(BAD.shape[:2], 255, np.uint8)
    mask[70:101, 120:151] = 0
    fitted = Detector.fit(plates(50), preset="fast", roi=(61, 9, 125, 111), mask=mask, resolution=128, epochs=1)
    Store(tmp_path).save(fitted, "part")
    detector, busy = Store(tmp_path).load("part"), BAD.copy()
    busy[:, :61] = busy[:9] = busy[120:] = busy[:, 186:] = busy[70:101, 120:151] = 255
    quiet, disturbed = (detector.score(image, explain=True)[0] for image in (BAD, busy))

    assert quiet == disturbed
    assert touches(quiet.regions[0].box, FLAW)
    heat = np.array(quiet.heatmap.values)
    row, column = (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) * BAD.shape[:2] / heat.shape
    assert touches((column - 16, row - 16, 32, 32), FLAW)
    assert not heat[:, :7].any()

    larger, other = detector.score([BAD.repeat(2, 0).repeat(2, 1), BAD[:, :128]])
    assert touches(larger.regions[0].box, [2 * each for each in FLAW])
    assert "is 128 x 128, but the detector looks at a region of 192 x 128 images" in other.error


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"roi": (100, 0, 100, 50)}, "does not lie within 192 x 128"),
        ({"roi": "1,2,3"}, "X,Y,W,H"),
        ({"roi": (0, 0, 0, 5)}, "positive width"),
        ({"mask": np.zeros((128, 192), np.uint8)}, "hides nearly all"),
        ({"mask": np.ones((128, 128), bool)}, "mask is 128 x 128 and the images are 192 x 128"),
        ({"mask": b"text"}, "the mask: not an image"),
        ({"resolution": 10}, "from 64"),
        ({"resolution": 500, "spaces": ["pixel-ae"]}, "takes the resnet18 or dinov2 space"),
        ({"preset": "best"}, "fast or balanced or thorough"),
    ],
)
def test_a_view_that_cannot_be_is_refused_with_the_cause(options, cause):
    with pytest.raises(OodflowError, match=cause):
        Detector.fit(plates(50), **options)


def test_a_file_that_changes_during_a_fit_is_named(tmp_path):
    folder = folder_of(tmp_path, plates(15).repeat(2, 1).repeat(2, 2))

    def meddle(stage, done, total):
        if stage == "variants":
            (folder / "00007.png").write_bytes(encoded(BAD))

    with pytest.raises(OodflowError, match=r"00007\.png: the file has changed"):
        Detector.fit(folder, preset="fast", resolution=64, epochs=1, progress=meddle)


def test_a_generator_that_reuses_its_array_fits_as_files_do(tmp_path):
    images = plates(15).repeat(2, 1).repeat(2, 2)

    def camera():
        buffer = np.zeros_like(images[0])
        for image in images:
            buffer[:] = image
            yield buffer

    options = {"preset": "fast", "resolution": 64, "epochs": 1}
    live, stored = (Detector.fit(each, **options) for each in (camera(), folder_of(tmp_path, images)))
    assert live.score(BAD) == stored.score(BAD)


def test_a_stream_gives_each_result_before_it_reads_on(inspector):
    taken = []
    results = inspector.stream(taken.append(number) or GOOD[number % 3] for number in itertools.count())
    first = [next(results).to_dict() for _ in range(3)]
    assert taken == [0, 1, 2]
    assert_same_results(first, [result.to_dict() for result in inspector.score(GOOD[:3])])


def test_the_command_draws_overlays_and_puts_the_box_in_csv(oodflow, inspector, tmp_path):
    Store().save(inspector, "plates")
    for folder in ("a", "b"):
        folder_of(tmp_path / "new" / folder, [BAD, plates(1, seed=0)[0]])
    status, output, _ = oodflow("score", "plates", "new", "--overlays", "seen", "--format", "csv")
    bad, good, *_ = csv.DictReader(io.StringIO(output))

    assert touches([int(bad[f"box.{part}"]) for part in ("x", "y", "width", "height")], FLAW)
    assert (status, bool(bad["reason"]), good["box.x"], good["reason"]) == (0, True, "", "")
    drawn = sorted((tmp_path / "seen").iterdir())
    assert [path.name for path in drawn] == ["00000.png-2.overlay.jpg", "00000.png.overlay.jpg"]
    change = np.abs(np.asarray(Image.open(drawn[0]).resize((192, 128), Image.Resampling.BOX)).astype(int) - BAD)
    assert change[20:50, 140:170].mean() > 3 * change[90:, :60].mean()
    assert "lies among the images" in oodflow("score", "plates", "new", "--overlays", "new/seen")[2]


def test_evaluate_compares_heat_with_masks_in_folders_named_like_the_images(oodflow, inspector, tmp_path):
    Store().save(inspector, "plates")
    folder_of(tmp_path / "test/good", GOOD[4:])
    for kind, (x, y, width, height) in {"left": (20, 90, 10, 10), "right": FLAW}.items():
        folder_of(tmp_path / "test" / kind, [scratched(image, (x, y, width, height)) for image in GOOD[:2]])
        (mask := np.zeros(BAD.shape[:2], np.uint8))[y : y + height, x : x + width] = 1
        (tmp_path / "truth" / kind).mkdir(parents=True)
        (tmp_path / "truth" / kind / "00000_mask.png").write_bytes(encoded(mask))
    command = ["evaluate", "plates", "--in", "test/good", "--out", "test/left", "test/right", "--masks"]

    for each in json.loads(oodflow(*command, "truth", "--format", "json")[1])["strange"]:
        assert [each["location"][key] for key in ("masks", "flagged", "boxed")] == [1, 1, 1]
        assert min(each["location"]["pixel_auroc"], each["location"]["aupro"]) > 0.9
    assert "1 of 1 flagged" in oodflow(*command, "truth", "--report", "report.html")[1]
    assert "AUPRO" in (tmp_path / "report.html").read_text()
    (tmp_path / "none").mkdir()
    assert "no strange image has a mask" in oodflow(*command, "none")[2]
