"""Lessons and recalibrations that follow one another, in whatever state the host program has left torch."""

import pickle

import numpy as np
import pytest
import torch

from oodflow import Detector
from oodflow.signals import patch_search
from support.pictures import plates, scenes, scratched

FLAWED = [scratched(image, (150, 30, 10, 10)) for image in plates(5, seed=1)]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_host_program_that_has_turned_gradients_off_can_fit_and_teach(mode):
    vectors = np.random.default_rng(0).normal(size=(353, 4))
    with mode():
        fitted = Detector.fit(vectors[:300], spaces=["vectors"], device="cpu")
        calibrated = fitted.teach(defect=vectors[-3:] + 9).calibrate(vectors[300:350])
        assert not torch.is_grad_enabled()
    assert calibrated.score(vectors[:1] + 9)[0].ood


def test_a_large_calibration_keeps_fewer_patches_of_each_image_and_leaves_out_known_defects(inspector, monkeypatch):
    monkeypatch.setattr(patch_search, "_HOT_PATCH_BUDGET", 500)
    taught = inspector.teach(defect=FLAWED[:3])
    calibrated = taught.calibrate([*plates(50, seed=2), FLAWED[0]])
    assert calibrated.manifest.images.calibration == 50
    assert calibrated.feedback.normal.descriptors[patch_search.HOT_PATCHES].shape[:2] == (50, 10)
    again = pickle.loads(pickle.dumps(calibrated)).teach(defect=FLAWED[3])
    assert again.score(FLAWED[4])[0].ood
    assert taught.teach(defect=FLAWED[3]).feedback.defects.descriptors[patch_search.HOT_PATCHES].shape[:2] == (4, 32)


def test_a_lesson_keeps_its_objection_when_it_is_pickled(detector):
    taught = detector.teach(defect=scenes(5, seed=9), catch=1)
    assert taught.objection
    assert pickle.loads(pickle.dumps(taught)).objection == taught.objection
