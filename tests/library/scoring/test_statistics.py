import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from oodflow.errors import InputError
from oodflow.evaluation import metrics
from oodflow.scoring import conformal
from oodflow.scoring.separation import signed_bhattacharyya
from oodflow.scoring.statistics import Statistics
from oodflow.signals import kinds


def test_p_values_count_ties_against_the_image():
    assert conformal.p_values(np.array([0, 2, 2.5, 9]), np.array([1, 2, 3])).tolist() == [1, 0.75, 0.5, 0.25]


@given(st.integers(19, 100_000))
def test_the_smallest_alpha_can_flag_and_less_is_refused(count):
    alpha = conformal.smallest_alpha(count)
    assert conformal.p_values(np.array([1.0]), np.zeros(count))[0] <= conformal.check_alpha(alpha, count)
    with pytest.raises(InputError, match="calibration images"):
        conformal.check_alpha(0.98 * alpha, count)


def test_the_false_alarm_interval_holds_95_percent_of_detectors():
    true_rates = 1 - np.sort(np.random.default_rng(0).random((4000, 199)), axis=1)[:, -10]
    low, high = conformal.false_alarm_interval(0.05, 199)
    assert np.mean((low <= true_rates) & (true_rates <= high)) == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_surprise_of_an_exponential_variable_is_its_value(sign):
    statistics = Statistics.of(
        sign * np.random.default_rng(0).exponential(size=50_000), kinds.LIKELIHOOD if sign < 0 else kinds.PATCHES
    )
    values = np.array([0.5, 2, 5, 9])
    assert statistics.surprise(sign * values) == pytest.approx(values, rel=0.06)


def test_a_heavy_tail_is_not_mistaken_for_great_surprise():
    law = stats.genpareto(0.4)
    statistics, values = Statistics.of(law.rvs(50_000, random_state=0), kinds.PATCHES), np.array([1, 10, 300])
    assert statistics.surprise(values) == pytest.approx(-law.logsf(values), rel=0.06)


def test_few_values_without_a_stored_tail_get_a_t_law():
    values = np.random.default_rng(0).normal(size=30)
    statistics = Statistics.of(values, kinds.PATCHES).model_copy(update={"assumed_tail": None})
    at = values.mean() + values.std(ddof=1) * np.array([0, 2.3534])
    assert statistics.parametric
    assert statistics.surprise(at) == pytest.approx([math.log(2), math.log(20)], abs=1e-3)


@pytest.mark.parametrize("kind", [kinds.PATCHES, kinds.LIKELIHOOD])
def test_an_assumed_tail_gives_even_odds_at_the_median_and_nine_to_one_a_reach_away(kind):
    sign = -1 if kind.low_is_strange else 1
    statistics = Statistics.of(sign * stats.logistic.ppf(np.linspace(0, 1, 101).clip(1e-3, 0.999)), kind)
    assert statistics.surprise(sign * np.log([1, 9])) == pytest.approx(np.log([2, 10]))


@pytest.mark.parametrize("count", [10, 37])
@pytest.mark.parametrize("kind", [kinds.PATCHES, kinds.LIKELIHOOD])
def test_a_calibration_value_is_judged_by_the_others_alone(kind, count):
    values = np.random.default_rng(0).normal(size=count)
    alone = [Statistics.of(np.delete(values, row), kind).surprise(value) for row, value in enumerate(values)]
    assert Statistics.of(values, kind).held_out_surprises(values, kind) == pytest.approx(alone)


@pytest.mark.parametrize("count", [20, 500])
def test_a_constant_signal_stays_finite(count):
    assert np.isfinite(Statistics.of(np.full(count, 3.0), kinds.LIKELIHOOD).surprise(np.array([-1e6, 3, 4]))).all()


def test_the_pixel_likelihood_keeps_a_say():
    alone = ["pixel-ae/likelihood", "pixel-ae/profile", "pixel-ae/detail"]
    assert kinds.weights(alone, 50) == pytest.approx({"pixel-ae/likelihood": 1 / 3, "pixel-ae/profile": 2 / 3})
    joined = kinds.weights([*alone, "hf:a/b/likelihood"], 50)
    assert 0 < joined["pixel-ae/likelihood"] < joined["hf:a/b/likelihood"]
    assert sum(joined.values()) == pytest.approx(1)


def test_patches_leave_the_subject_a_say_only_once_images_are_many():
    few, many = (kinds.weights(["dinov2/neighbours", "dinov2/patches"], count) for count in (50, 50_000))
    assert few["dinov2/neighbours"] < 0.01
    assert many["dinov2/neighbours"] == 0.25


def test_signed_bhattacharyya_follows_its_formula():
    unit = np.array([-1.0, 1.0])
    assert signed_bhattacharyya(unit + 4, unit) == pytest.approx(2)
    assert signed_bhattacharyya(unit, 2 * unit + 1) == pytest.approx(-(1 / 20 + math.log(5 / 4) / 2))


def test_auroc_matches_scikit_learn_with_ties():
    normal, strange = np.random.default_rng(0).integers(0, 5, (2, 40)) + np.array([[0], [1]])
    assert metrics.auroc(normal, strange)[0] == pytest.approx(roc_auc_score([0] * 40 + [1] * 40, [*normal, *strange]))


def test_the_auroc_interval_covers_the_truth():
    random, truth = np.random.default_rng(0), stats.norm.cdf(1.5 / math.sqrt(2))
    intervals = [metrics.auroc(random.normal(size=60), random.normal(1.5, size=60))[1] for _ in range(600)]
    assert np.mean([low <= truth <= high for low, high in intervals]) == pytest.approx(0.95, abs=0.025)


def test_perfect_separation_of_few_images_is_still_uncertain():
    assert metrics.auroc(np.arange(5), np.arange(5) + 9) == (1, (pytest.approx(0.025**0.2), 1))


def test_fpr_at_95_tpr():
    assert metrics.fpr_at_95_tpr(np.arange(10), np.arange(100)) == 0.5
