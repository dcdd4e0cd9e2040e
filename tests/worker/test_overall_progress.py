from itertools import pairwise

import pytest

from oodflow import Detector
from oodflow.config import FitConfig
from oodflow_worker.child.overall_progress import OverallProgress, Phase
from support.pictures import plates, scratched


def fractions_of(overall, work):
    """The overall figure at each report of real work, and what the work gave."""
    fractions = [0]

    def report(*stage):
        overall.advance(*stage)
        fractions.append(overall.fraction)

    return fractions, work(report)


def test_one_figure_rises_through_every_phase_of_a_real_fit_and_lesson():
    """It fails if a stage is renamed or moved, since the figure would then skip that phase."""
    options = {"preset": "fast", "resolution": 64, "epochs": 1}
    overall = OverallProgress.of_fit(FitConfig(**options), 10)
    fit, detector = fractions_of(overall, lambda report: Detector.fit(plates(10), progress=report, **options))
    assert all(phase.runs == runs for phase, runs in zip(overall._phases, overall._runs_begun, strict=True))

    fine, other = plates(2, seed=1)
    defect = scratched(other, (100, 30, 30, 30))
    overall = OverallProgress.of_lesson(2)
    lesson, _ = fractions_of(overall, lambda report: detector.teach(fine=fine, defect=defect, progress=report))
    assert all(overall._runs_begun)
    for fractions in (fit, lesson):
        assert all(earlier <= later for earlier, later in pairwise(fractions))
        assert 0.6 < fractions[-1] < 1


def test_the_time_left_ignores_skipped_phases_and_counts_a_run_that_stops_early(monkeypatch):
    now = [0]
    monkeypatch.setattr("oodflow_worker.child.overall_progress.time.monotonic", lambda: now[0])
    overall = OverallProgress([Phase("skipped", 57), Phase("training", 40, runs=2)], images=10)
    overall.advance("training", 1, 100)
    assert overall.seconds_left is None
    overall.advance("training", 20, 100)
    overall.advance("something else", 1, 1)
    now[0] = 30
    overall.advance("training", 50, 100)
    assert overall.fraction == pytest.approx(0.87)
    assert overall.seconds_left == 13
