import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from oodflow.errors import InputError
from oodflow.evaluation import metrics
from oodflow.scoring import conformal
from oodflow.scoring.families import FamiliesConfig, FamilyFusion
from oodflow.scoring.feedback import Examples
from oodflow.scoring.separation import signed_bhattacharyya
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


def test_one_odd_calibration_score_does_not_set_the_threshold():
    scores = stats.norm.ppf(np.linspace(0.01, 0.99, 100))
    assert np.array_equal(conformal.capped(scores), scores)
    scores[-1] = 43
    capped = conformal.capped(scores)
    assert np.array_equal(capped[:-1], scores[:-1])
    assert scores[-2] <= capped[-1] < 4


@pytest.mark.parametrize("law", [stats.norm, stats.expon, stats.gumbel_r], ids=lambda law: law.name)
def test_capping_keeps_the_mean_false_alarm_rate_within_twice_alpha(law):
    samples = law.rvs(size=(2000, 100), random_state=0)
    rates = [law.sf(conformal.threshold(np.sort(conformal.capped(scores)), 0.01)) for scores in samples]
    assert 0.01 <= np.mean(rates) + 0.0005 <= 0.02


def test_however_heavy_the_tail_no_more_than_two_scores_are_capped_and_the_interval_allows_for_them():
    scores = np.concatenate([np.linspace(0, 1, 94), 10.0 ** np.arange(2, 8)])
    assert (conformal.capped(scores) < scores).sum() == 2
    assert conformal.false_alarm_interval(0.01, 100, capped_count=2)[1] == pytest.approx(stats.beta(3, 98).ppf(0.975))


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


def test_one_image_of_a_product_does_not_replace_what_is_usual_for_it():
    fusion = FamilyFusion(FamiliesConfig.of({"net/patches": kinds.PATCHES}, "net/embedding"))
    fusion.centres = torch.tensor([[0.0], [1.0]])

    def refit(values, products):
        normal = Examples({"net/patches": np.array(values, float)}, {"net/embedding": np.array(products)[:, None]})
        fusion.refit(normal, np.ones(len(values)))
        return fusion.medians[:, 0].tolist()

    assert refit([1] * 10 + [2] * 5, [0.0] * 10 + [1.0] * 5) == [1, 2]
    assert refit([3] * 10 + [50], [0.0] * 10 + [1.0]) == [3, 2]
