"""Learning from corrections."""

import shutil

import numpy as np
import pytest

from oodflow import OodflowError, Store
from support.pictures import assert_same_results, folder_of, noisy, plates, scenes, scratched
from support.processes import ROOT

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
    taught = inspector.teach(defect=changed(stain, 10, 1))
    faint = changed(stain, 20, 2)
    good = plates(100, seed=3)
    assert flagged(taught, faint) >= flagged(inspector, faint) + 0.2
    assert flagged(taught, good) <= max(flagged(inspector, good), ALPHA) + 0.03
    assert flagged(taught, changed(scratch, 10, 4)) == 1
    assert any("like a known defect" in (result.reason or "") for result in taught.score(faint, alpha=ALPHA))
    check = taught.lessons[0].held_out
    assert check.auroc_after > check.auroc_before
    assert not taught.objection


def test_defects_from_another_day_do_not_teach_the_day(inspector):
    def on_another_day(images):
        return [(image * [1.07, 1.05, 1.03]).clip(0, 255).astype(np.uint8) for image in noisy(images, 1.2)]

    taught = inspector.teach(defect=on_another_day(changed(scratch, 10, 1)))
    good = on_another_day(plates(40, seed=3))
    assert taught.lessons[0].other_day
    assert flagged(taught, good) <= flagged(inspector, good) + 0.05
    specks = [scratched(image, (90, 60, 1, 1)) for image in plates(10, seed=5)]
    assert not inspector.teach(defect=specks).lessons[0].other_day


def test_subfolders_name_kinds_and_a_defect_like_none_of_them_gets_none(inspector, tmp_path):
    for seed, change in enumerate((sticker, scratch), 5):
        folder_of(tmp_path / "bad" / change.__name__, changed(change, 4, seed))
    Store(tmp_path).save(inspector.teach(defect=tmp_path / "bad"), "named")
    named = Store(tmp_path).load("named")
    assert named.lessons[0].kinds == {"scratch": 4, "sticker": 4}
    for change in (sticker, scratch):
        assert {result.kind for result in named.score(changed(change, 6, 2))} == {change.__name__}
    others = named.score([plates(1, seed=3)[0], noisy(plates(1, seed=4)[0], 30)])
    assert [(result.ood, result.kind) for result in others] == [(False, None), (True, None)]
    assert not inspector.teach(defect=tmp_path / "bad/scratch").manifest.kinds


def test_the_newer_answer_wins(inspector):
    marked = changed(sticker, 2, 1)
    as_fine = inspector.teach(fine=marked)
    as_defects = as_fine.teach(defect=marked)
    assert [flagged(each, marked) for each in (as_fine, as_defects, as_defects.teach(fine=marked))] == [0, 1, 0]
    assert (len(as_defects.feedback.fine), len(as_defects.feedback.defects)) == (0, 2)


def test_fine_images_never_raise_a_score(inspector):
    """Not even ones that explain most of an image, and so would lower the median that is taken off."""
    grainy = noisy(plates(6, seed=1), 9)
    taught = inspector.teach(fine=grainy[:4])
    images = [*(scratched(image, (60, 60, 12, 12)) for image in grainy), *plates(6, seed=2)]
    before, after = (np.array([result.score for result in each.score(images)]) for each in (inspector, taught))
    assert (after <= before + 1e-4).all()
    assert (after < before - 1).any()


def test_a_threshold_and_a_least_size_are_stored_and_decide(inspector, tmp_path):
    plate = plates(1, seed=1)[0]
    images = [scratched(plate, (60, 60, 6, 6)), scratched(plate, (30, 30, 120, 12)), plate // 5]
    small, _, dark = found = inspector.score(images)
    assert all(result.ood for result in found)

    Store(tmp_path).save(inspector.teach(threshold=small.score + 0.5), "own")
    own = Store(tmp_path).load("own")
    assert [result.ood for result in own.score(images[::2], alpha=0.5)] == [False, dark.score > small.score + 0.5]
    assert own.score(images[0])[0].margin == pytest.approx(-0.5, abs=1e-3)
    assert own.false_alarm_interval == (0, 1)
    assert own.teach(alpha=0.05).score(images[0])[0].ood

    sized = inspector.teach(min_size=80)
    assert [(result.ood, bool(result.regions)) for result in sized.score(images)] == [
        (False, False),
        (True, True),
        (True, False),
    ]
    assert sized.teach(min_size=0).score(images[0])[0].ood


def test_a_lesson_that_costs_too_many_false_alarms_is_saved_but_does_not_become_current(oodflow, detector, tmp_path):
    Store().save(detector, "shop")
    folder_of(tmp_path / "bad", [*noisy(scenes(4, seed=1), 30), *scenes(6, seed=2)])
    status, printed, notes = oodflow("teach", "shop", "--defect", "bad", "--catch", 0.9)
    assert (status, printed, Store().current("shop")) == (0, "shop@2\n", 1)
    assert notes.index("each tried without having been learned") < notes.index("Of 10 defects")
    assert "is not made current" in notes and "10.0% is the most that is allowed" in notes
    oodflow("teach", "shop", "--defect", "bad", "--catch", 0.4)
    assert Store().current("shop") == 3


def test_a_lesson_that_ranks_known_defects_worse_has_an_objection(inspector):
    knowing = inspector.teach(defect=changed(sticker, 5, 1))
    assert "ranks known defects worse" in knowing.teach(fine=changed(sticker, 6, 2)).objection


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
        ({"alpha": 0.1, "threshold": 3}, "not both"),
        ({"alpha": 0}, "between 0 and 1"),
    ],
)
def test_a_lesson_that_cannot_be_is_refused_with_the_cause(detector, options, cause):
    with pytest.raises(OodflowError, match=cause):
        detector.teach(**options)


def test_a_detector_of_the_first_format_takes_an_alpha_and_is_told_to_be_refitted_for_more(tmp_path):
    old = Store(shutil.copytree(ROOT / "tests/releases/0.1.0/store", tmp_path / "store")).load("pcf")
    assert old.teach(alpha=0.03).alpha == 0.03
    with pytest.raises(OodflowError, match="refit"):
        old.teach(fine=scenes(1))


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
