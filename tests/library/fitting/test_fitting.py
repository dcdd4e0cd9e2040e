import numpy as np
import pytest
import torch
from PIL import Image

from oodflow import Detector, OodflowError
from oodflow.config import FitConfig
from oodflow.fitting import sample
from oodflow.fitting.split import split_for_fit
from oodflow.inputs.data import Data
from oodflow.inputs.frames import Frame
from oodflow.inputs.view import WHOLE
from oodflow.progress import silent
from support.pictures import noisy, scenes


class Numbered(int):
    timed = False
    scene = None


def fit(images, **options):
    return Detector.fit(images, spaces=["pixel-ae"], epochs=2, **options)


def drawn(images):
    return sample.draw(Data(images), WHOLE, 0, silent)[0]


def test_a_seed_repeats_a_fit_and_spares_the_callers_generator():
    state = torch.get_rng_state()
    first, again, other = (fit(scenes(20, side=16), seed=seed).score(scenes(3, seed=1)) for seed in (1, 1, 2))
    assert first == again != other
    assert torch.equal(state, torch.get_rng_state())


def test_sizes_and_grey_mix_and_a_small_set_raises_alpha():
    images = [Image.fromarray(image).resize((20 + 7 * index, 90)) for index, image in enumerate(scenes(50))]
    detector = fit([*(image.convert("L") for image in images[:20]), *images[20:], b"broken"])
    assert detector.alpha == 0.0197
    assert detector.score(noisy(np.asarray(images[25]), 80))[0].ood


def test_too_few_different_images_are_refused_with_the_reason():
    with pytest.raises(OodflowError, match=r"9 usable images \(18 given, 9 duplicates\).*takes 10"):
        fit([scenes(9), scenes(9)])


def test_the_summary_lists_planted_strays():
    images, strays = scenes(200), [11, 72, 133, 194]
    images[strays] = noisy(images[strays], 40)
    assert {file.filename for file in fit(images).manifest.strangest} >= {f"#{index}" for index in strays}


def test_a_fixed_camera_holds_its_rate_and_sees_a_change():
    light = 1 + 0.2 * np.sin(np.arange(900) / 20)
    video = noisy(scenes(1, side=48) * light[:, None, None, None], 3)
    detector = fit(video[:400])
    assert detector.alpha == 0.01
    assert np.mean([result.ood for result in detector.score(video[400:])]) <= detector.false_alarm_interval[1]
    video[400, 10:18, 10:18] = 0
    assert detector.score(video[400])[0].ood


def test_the_sample_is_bounded_and_drawn_from_everywhere(monkeypatch):
    monkeypatch.setattr(sample, "MOST_FRAME_BYTES", 100 * 8 * 8 * 3)
    positions = [int(example.name[1:]) for example in drawn(scenes(2000, side=8))]
    assert len(positions) == 100
    assert positions == sorted(positions)
    assert np.histogram(positions, 4, (0, 2000))[0].min() >= 15


@pytest.mark.parametrize(("count", "calibration"), [(299, 59), (300, 100), (3000, 600), (60_000, 2500)])
def test_the_split_is_a_partition_in_runs(count, calibration):
    split = split_for_fit([Numbered(each) for each in range(count)], FitConfig())
    assert sorted(split.training + split.validation + split.calibration) == list(range(count))
    assert len(split.calibration) == calibration
    assert count < 3000 or np.mean(np.diff(sorted(split.calibration)) == 1) > 0.9


@pytest.mark.parametrize("count", [10, 13, 100])
def test_few_images_each_have_one_turn_in_calibration(count):
    rounds = split_for_fit([Numbered(each) for each in range(count)], FitConfig()).rounds
    assert sorted(example for each in rounds for example in each.calibration) == list(range(count))
    assert all(sorted(each.everyone) == list(range(count)) for each in rounds)


def test_calibration_leaves_out_what_the_models_saw(detector):
    renewed = detector.calibrate([scenes(320), scenes(200, seed=5)])
    images = renewed.manifest.images
    assert (images.known, images.validation + images.calibration) == (220, 300)


def test_calibration_holds_alpha_on_average_when_given_the_training_images_again(detector):
    known, shares = set(detector.record.known_hashes.tolist()), []
    seen = [image for image in scenes(320) if sample.frame_hash(Frame.of(image)) in known]
    assert len(seen) == 220
    for seed in range(100, 116):  # each has calibration images of its own, so that their luck averages out
        renewed = detector.calibrate([seen, scenes(199, seed)])
        assert renewed.alpha == 0.01
        shares.append(np.mean([result.ood for result in renewed.score(scenes(300, seed + 100))]))
    assert np.mean(shares) == pytest.approx(0.01, abs=0.007)  # three standard errors


def test_calibration_makes_a_new_camera_normal(detector):
    grainy = noisy(scenes(500, seed=7), 15)
    assert all(result.ood for result in detector.score(grainy[:200]))
    assert np.mean([result.ood for result in detector.calibrate(grainy[200:]).score(grainy[:200])]) < 0.05
