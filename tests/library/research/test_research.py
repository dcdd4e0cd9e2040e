import numpy as np
import pytest
from scipy.linalg import sqrtm
from scipy.stats import norm

from oodflow.research.frechet import frechet_distance
from oodflow.research.lda import SetClassifier
from oodflow.research.likelihoods import shuffle_patches
from support.pictures import scenes


def test_the_frechet_distance_is_its_formula():
    random = np.random.default_rng(0)
    first, second = (random.normal(mean, 1, (50, 4)) @ random.normal(size=(4, 4)) for mean in (0, 1))
    one, other = np.cov(first.T), np.cov(second.T)
    expected = np.square(first.mean(0) - second.mean(0)).sum() + np.trace(one + other - 2 * sqrtm(one @ other).real)
    assert frechet_distance(first, second) == pytest.approx(expected)


def test_with_fewer_rows_than_features_a_shift_costs_its_square():
    rows = np.random.default_rng(0).normal(size=(5, 100))
    assert frechet_distance(rows, rows + 0.5) == pytest.approx(25)


def test_lda_reaches_the_best_accuracy_for_two_gaussians():
    left, right = np.random.default_rng(0).normal(size=(2, 6000, 5))
    right[:, 0] += 2
    lda = SetClassifier({"left": left, "right": right[:3000]})
    assert lda.accuracy == pytest.approx(norm.cdf(1), abs=0.02)
    assert lda.share("right", right + np.array([9, 0, 0, 0, 0])) == 1


def test_shuffling_moves_whole_patches():
    frame = scenes(1, side=9)[0]
    shuffled = shuffle_patches(frame, 4, np.random.default_rng(0))

    def patches(image):
        return [image[y : y + 2, x : x + 2].tobytes() for y in range(0, 8, 2) for x in range(0, 8, 2)]

    assert patches(shuffled) != patches(frame)
    assert sorted(patches(shuffled)) == sorted(patches(frame))
    assert (shuffled[8] == frame[8]).all()


def test_the_demos_samples_look_normal_to_it(demo):
    drawn = demo.sample(200)
    z_scores = [result.spaces["pixel-ae"].z_score for result in demo.score(drawn)]
    assert (drawn.shape, drawn.dtype) == ((200, 32, 32, 3), np.uint8)
    assert abs(np.median(z_scores)) < 1.5
    assert drawn.std(0).mean() > 40
    assert (drawn == demo.sample(200)).all()
    assert (drawn != demo.sample(200, seed=1)).any()
