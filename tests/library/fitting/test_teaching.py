"""Learning from corrections."""

import numpy as np
import pytest

from oodflow import OodflowError, Store
from support.pictures import assert_same_results, folder_of, noisy, plates, scenes, scratched

ALPHA = 0.05


def changed(change, count, seed):
    places = np.random.default_rng(seed).integers((20, 20), (150, 90), (count, 2))
    return [change(image.copy(), x, y) for image, (x, y) in zip(plates(count, seed), places, strict=True)]


def sticker(image, x, y):
    image[y : y + 16, x : x + 16] = (40, 170, 70)
    return image


def scratch(image, x, y):
    return scratched(image, (x, y, 10, 10))


def stain(image, x, y):
    image[y : y + 12, x : x + 12, 2] -= 7
    return image


def flagged(detector, images):
    return np.mean([result.ood for result in detector.score(images, alpha=ALPHA)])


def test_a_taught_mark_passes_and_defects_are_caught_as_before(inspector, tmp_path):
    taught, marked = inspector.teach(fine=changed(sticker, 5, 1)), changed(sticker, 20, 2)
    assert flagged(inspector, marked) == 1
    assert flagged(taught, marked) <= 0.15
    assert flagged(taught, changed(scratch, 10, 3)) == 1
    assert flagged(taught, [scratched(image, (172, 105, 10, 10)) for image in marked[:5]]) == 1
    assert (taught.lessons[0].fine.flagged_before, taught.lessons[0].fine.flagged_after) == (5, 0)
    counted = taught.lessons[0].fine  # the web page counts these again, at the rate on its screen
    assert [p_value <= taught.alpha for p_value in counted.p_values_before] == [True] * 5
    assert [p_value <= taught.alpha for p_value in counted.p_values_after] == [False] * 5
    before, after = (each.record.reference.calibration_scores for each in (inspector, taught))
    assert np.array_equal(before, after)

    Store(tmp_path).save(taught, "taught")
    again = [Store(tmp_path).load("taught").score(image)[0].to_dict() for image in marked[:4]]
    assert_same_results(again, [result.to_dict() for result in taught.score(marked[:4])])


def test_a_detector_without_patches_learns_a_change_of_the_whole_image(detector):
    grainy = noisy(scenes(45, seed=1), 12)
    taught = detector.teach(fine=grainy[:5])
    assert flagged(detector, grainy[5:]) == 1
    assert flagged(taught, grainy[5:]) <= 0.15
    assert flagged(taught, scenes(20, seed=2) // 4) == 1
    assert taught.false_alarm_interval == (0, detector.false_alarm_interval[1])
    assert flagged(taught.calibrate(scenes(100, seed=3)), grainy[5:]) <= 0.15


def test_known_defects_make_their_like_stand_out_at_the_same_false_alarm_rate(inspector):
    taught, faint = inspector.teach(defect=changed(stain, 5, 1)), changed(stain, 20, 2)
    assert flagged(taught, faint) >= flagged(inspector, faint) + 0.2
    assert flagged(taught, plates(60, seed=3)) <= 0.15
    assert "more like a known defect" in {(result.reason or "").partition(" than")[0] for result in taught.score(faint)}


def test_catch_picks_the_least_alpha_that_catches_that_share(detector):
    defects = [*noisy(scenes(6, seed=1), 30), *scenes(4, seed=2)]
    easy = detector.teach(defect=defects, catch=0.6)
    hard = easy.teach(catch=0.9)
    assert easy.alpha == pytest.approx(1 / 101, abs=1e-4)
    assert hard.alpha > 0.05
    assert hard.lessons[0].expected_catch == 0.6
    assert hard.lessons[1].expected_catch >= 0.9
    assert sum(result.ood for result in hard.score(defects)) >= 9


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "nothing to teach"),
        ({"fine": []}, "no images among the fine"),
        ({"fine": [scenes(1), b"text"]}, "not an image"),
        ({"fine": scenes(201)}, "limit of 200 fine images"),
        ({"fine": scenes(2), "defect": scenes(2)[1]}, "same picture as the fine"),
        ({"catch": 0.9}, "takes known defects"),
        ({"catch": 2}, "at most 1"),
        ({"alpha": 0.1, "catch": 0.9}, "not both"),
        ({"alpha": 0.0001}, "needs 9999 calibration images"),
        ({"alpha": 0}, "between 0 and 1"),
    ],
)
def test_a_lesson_that_cannot_be_is_refused_with_the_cause(detector, options, cause):
    with pytest.raises(OodflowError, match=cause):
        detector.teach(**options)


def test_a_detector_of_the_first_format_takes_an_alpha_and_is_told_to_be_refitted_for_more(demo):
    assert demo.teach(alpha=0.03).alpha == 0.03
    with pytest.raises(OodflowError, match="refit"):
        demo.teach(fine=scenes(1))


def test_the_command_makes_a_version_that_a_roll_back_undoes(oodflow, detector, tmp_path):
    Store().save(detector, "shop")
    fine = sorted(folder_of(tmp_path / "fine", noisy(scenes(3, seed=1), 12)).iterdir())
    bad = sorted(folder_of(tmp_path / "bad", scenes(2, seed=2) // 4).iterdir())
    status, printed, notes = oodflow("teach", "shop", "--fine", *fine, "--defect", *bad, "--alpha", 0.02)
    assert (status, printed) == (0, "shop@2\n")
    assert "Of 3 fine images: 3 flagged before, 0 now.\nOf 2 defects: 2 caught before, 2 now." in notes
    assert (Store().load("shop").alpha, Store().load("shop").lessons[0].based_on) == (0.02, "shop@1")
    oodflow("promote", "shop@1")
    assert Store().load("shop").score(fine) == detector.score(fine)
