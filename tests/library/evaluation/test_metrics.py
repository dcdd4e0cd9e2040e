import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from oodflow.evaluation import metrics


def test_areas_agree_with_scikit_learn_where_scores_tie():
    random = np.random.default_rng(0)
    normal = random.normal(0, 1, 90).round(1)
    strange = random.normal(1, 1, 40).round(1)
    labelled = np.repeat([0, 1], [90, 40]), np.concatenate([normal, strange])
    false_share, true_share = metrics.roc_curve(normal, strange)
    assert metrics.aupr(normal, strange) == pytest.approx(average_precision_score(*labelled))
    assert metrics.auroc(normal, strange)[0] == pytest.approx(roc_auc_score(*labelled))
    assert np.trapezoid(true_share, false_share) == pytest.approx(roc_auc_score(*labelled))
