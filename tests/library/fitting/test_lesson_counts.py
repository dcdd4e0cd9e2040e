"""A lesson's counts of flagged images."""

from support.pictures import plates, scratched


def test_the_counts_are_the_verdicts_under_a_least_size(inspector):
    plate = plates(1, seed=1)[0]
    small = scratched(plate, (60, 60, 6, 6))
    large = scratched(plate, (30, 30, 120, 12))
    without_a_box = plate // 5
    images = [small, large, without_a_box]

    sized = inspector.teach(defect=images, min_size=80)
    assert [result.ood for result in sized.score(images)] == [False, True, True]
    counts = sized.lessons[-1].defect
    assert (counts.flagged_before, counts.flagged_after) == (3, 2)

    counts = sized.teach(fine=[plate], defect=images, min_size=0).lessons[-1].defect
    assert (counts.flagged_before, counts.flagged_after) == (2, 3)
