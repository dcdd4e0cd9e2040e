"""The laws of formats 1 and 2, against closed forms. `tests/releases` checks whole detectors."""

import math
import shutil

import numpy as np
import pytest
import torch
from scipy import stats

from oodflow import OodflowError, Store
from oodflow.scoring.statistics import Statistics
from oodflow.storage.legacy.laws import Law, PowerTail, SurprisesConfig
from oodflow.storage.legacy.surprises import SurpriseFusion
from support.pictures import noisy, plates, scratched
from support.processes import ROOT

KEY = "dinov2/patches"


def law_of(values, low_is_strange=False, **tail):
    return Law(**dict(Statistics.of(values, low_is_strange)), **{"tail_scale": None, "tail_shape": None} | tail)


def surprises(law, values):
    """Through the table that the network holds."""
    fusion = SurpriseFusion(SurprisesConfig(laws={KEY: law}, weights={KEY: 1}, heat_scale=1))
    return fusion.standardise({KEY: torch.tensor(values)}, None)[:, 0].numpy()


@pytest.mark.parametrize("sign", [1, -1])
def test_the_surprise_of_an_exponential_variable_is_its_value(sign):
    normal = sign * np.random.default_rng(0).exponential(size=50_000)
    values = np.array([0.5, 2, 5, 9])
    law = law_of(normal, sign < 0, tail_scale=1, tail_shape=0.001)
    assert surprises(law, sign * values) == pytest.approx(values, rel=0.03)


def test_a_heavy_tail_is_not_mistaken_for_great_surprise():
    pareto = stats.genpareto(0.4)
    law = law_of(pareto.rvs(50_000, random_state=0), tail_scale=1 + 0.4 * pareto.ppf(0.95), tail_shape=0.4)
    values = np.array([1.0, 10, 300])
    assert surprises(law, values) == pytest.approx(-pareto.logsf(values), rel=0.03)


def test_few_values_without_a_stored_tail_get_a_t_law():
    normal = np.random.default_rng(0).normal(size=30)
    at = normal.mean() + normal.std(ddof=1) * np.array([0, 2.3534])
    assert surprises(law_of(normal), at) == pytest.approx([math.log(2), math.log(20)], abs=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_an_assumed_tail_gives_even_odds_at_the_median_and_nine_to_one_a_reach_away(sign):
    law = law_of(np.arange(9.0), sign < 0, assumed_tail=PowerTail(median=3, reach=2 * sign, shape=0.35))
    assert surprises(law, np.array([3.0, 3 + 2 * sign])) == pytest.approx(np.log([2, 10]), abs=1e-4)


@pytest.mark.parametrize("count", [10, 37])
def test_a_calibration_value_is_judged_by_the_others_alone(count):
    values = np.random.default_rng(0).normal(size=count)

    def law_without(row):
        median, near, far = np.quantile(np.delete(values, row), [0.5, 0.75, 0.9])
        tail = PowerTail(median=median, reach=near - median + (far - median) / 2, shape=0.1)
        return law_of(values, assumed_tail=tail, own_calibration=True)

    alone = [law_without(row).surprise(value) for row, value in enumerate(values)]
    assert law_without(0).calibration_surprises(KEY, values) == pytest.approx(alone)


def test_a_detector_of_format_2_takes_fine_images_and_a_new_calibration_but_no_new_defects(tmp_path):
    shutil.copytree(ROOT / "tests/releases/0.2.0/store", tmp_path / "store")
    store = Store(tmp_path / "store")
    old = store.load("int8")
    marked = scratched(plates(1, seed=1)[0], (150, 30, 20, 20))
    assert old.score(marked)[0].ood
    store.save(old.teach(fine=marked), "int8")
    assert not store.load("int8@2").score(marked)[0].ood

    grainy = noisy(plates(60, seed=2), 25)
    assert all(result.ood for result in old.score(grainy[50:]))
    store.save(old.calibrate(grainy[:50]), "int8")
    assert sum(result.ood for result in store.load("int8@3").score(grainy[50:])) <= 1
    with pytest.raises(OodflowError, match="refit"):
        old.teach(defect=marked)
