import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import binomtest

from oodflow.errors import InputError
from oodflow.evaluation.acceptance import Decisions, Targets, assess, table_alphas
from oodflow.evaluation.advice import Setup, next_step
from oodflow.evaluation.rates import share_interval

TARGETS = Targets(max_false_alarms=0.01, min_catch=0.95)
ALPHAS = table_alphas(0.01, 0.00991)
PASSES = {"score": 1.0, "p_value": 0.6, "ood": False}
NEARLY = {"score": 4.0, "p_value": 0.04, "ood": False}
BARELY = {"score": 6.0, "p_value": 0.0099, "ood": True}
FLAGGED = {"score": 20.0, "p_value": 0.0099, "ood": True}


def decisions(flagged, count):
    return Decisions.of([FLAGGED] * flagged + [PASSES] * (count - flagged))


def outcome_of(false_alarms, caught, targets=TARGETS):
    return assess(decisions(*false_alarms), {"dent": decisions(*caught)}, targets, ALPHAS)


@pytest.mark.parametrize(("hits", "count"), [(0, 10), (3, 250), (80, 82), (7, 7)])
def test_intervals_are_exact(hits, count):
    assert share_interval(hits, count) == pytest.approx(tuple(binomtest(hits, count).proportion_ci()))


@pytest.mark.parametrize(
    ("false_alarms", "caught", "expected"),
    [
        ((0, 368), (72, 72), "met"),
        ((0, 367), (72, 72), "too_few"),
        ((0, 368), (71, 71), "too_few"),
        ((1, 100), (19, 20), "too_few"),
        ((2, 100), (72, 72), "not_met"),
        ((0, 10), (50, 82), "not_met"),
    ],
)
def test_a_target_is_met_only_when_the_whole_interval_meets_it(false_alarms, caught, expected):
    assert outcome_of(false_alarms, caught).outcome == expected


def test_the_images_that_it_asks_for_prove_the_targets_if_the_rates_hold():
    found = outcome_of((1, 200), (49, 50))
    normal = 200 + found.max_false_alarms.more_images
    defects = 50 + found.min_catch.more_images
    assert outcome_of((normal // 200, normal), (defects - defects // 50, defects)).outcome == "met"
    fewer = outcome_of((normal // 200, int(0.9 * normal)), (defects - 20 - defects // 50, defects - 20))
    assert fewer.max_false_alarms.outcome == fewer.min_catch.outcome == "too_few"
    assert outcome_of((1, 100), (9, 9), Targets(0.01, 1)).min_catch.more_images is None


def test_kinds_and_the_table_count_the_same_images():
    normal = Decisions.of([PASSES] * 18 + [NEARLY] * 2 + [{"error": "the file is empty"}])
    dents = Decisions.of([FLAGGED | {"kind": "dent"}, FLAGGED | {"kind": "stain"}, FLAGGED])
    found = assess(normal, {"dent": dents, "stain": Decisions.of([NEARLY, PASSES])}, Targets(), ALPHAS)
    assert (found.outcome, found.false_alarms.count, found.caught.share) == (None, 20, 0.6)
    assert [(each.kind, each.caught.flagged, each.named) for each in found.kinds] == [("stain", 0, 0), ("dent", 3, 1)]
    table = [(point.alpha, point.false_alarms.flagged, point.caught.flagged) for point in found.tradeoff]
    assert table == [(0.01, 0, 3), (0.02, 0, 3), (0.05, 2, 4), (0.1, 2, 4), (0.2, 2, 4)]


@pytest.mark.parametrize(
    ("normal", "defects", "setup", "step"),
    [
        ([PASSES] * 100, [FLAGGED] * 20, {}, "268 more normal images and 52 more defects"),
        ([PASSES] * 100, [FLAGGED, NEARLY], {}, "teach part --alpha 0.05"),
        ([PASSES] * 80 + [FLAGGED] * 20, [FLAGGED], {}, "differ from those of the fit"),
        ([PASSES] * 98 + [FLAGGED] * 2, [FLAGGED], {"alpha": 0.05, "smallest_alpha": 0.05}, "at least 99 good"),
        ([PASSES] * 98 + [BARELY] * 2, [FLAGGED], {}, "teach part --threshold 13"),
        ([PASSES] * 100, [FLAGGED, PASSES], {}, "misses 1 of 2 in 'dent'"),
        ([PASSES] * 100, [FLAGGED, PASSES], {"taught": {"dent": 10}}, "--resolution 672"),
    ],
)
def test_the_next_step_fits_the_fault(normal, defects, setup, step):
    usual = {"name": "part", "alpha": 0.01, "smallest_alpha": 0.00991, "resolution": 336, "camera_resolution": 1024}
    normal = Decisions.of(normal)
    defects = Decisions.of(defects)
    found = assess(normal, {"dent": defects}, TARGETS, ALPHAS)
    assert step in next_step(found, normal, defects, TARGETS, Setup(**usual | setup))


@pytest.mark.parametrize("rates", [(1, None), (-0.1, None), (None, 95), (None, 0), (np.nan, None)])
def test_targets_are_shares(rates):
    with pytest.raises(InputError, match="is a share"):
        Targets(*rates)


def test_the_arithmetic_needs_no_torch():
    program = "import sys, oodflow.evaluation.advice; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
