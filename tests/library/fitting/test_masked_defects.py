"""Lessons whose defects have masks."""

import numpy as np
import pytest

from oodflow import OodflowError, Store
from oodflow.fitting.teaching import Correction, with_masks
from oodflow.inputs.frames import Frame
from oodflow.inputs.limits import DEFAULT_LIMITS
from oodflow.inputs.masks import Masks
from oodflow.signals.patch_search import HOT_PATCHES
from support.pictures import box, folder_of, plates, scenes, scratched

SCRATCH = (24, 40, 12, 12)


def painted(image):
    image = image.copy()
    image[70:94, 140:164] = (40, 170, 70)
    return image


def test_a_mark_outside_the_mask_is_not_learned_as_the_defect(oodflow, inspector, tmp_path):
    """Every taught image has both marks, so only the masks can tell the kinds apart."""
    for seed, (kind, place) in enumerate({"scratch": SCRATCH, "paint": (140, 70, 24, 24)}.items(), 3):
        folder_of(tmp_path / "bad" / kind, [painted(scratched(image, SCRATCH)) for image in plates(3, seed)])
        folder_of(tmp_path / "masks" / kind, [box(*place)] * 3)
    Store().save(inspector, "plates")
    status, printed, notes = oodflow("teach", "plates", "--defect", "bad", "--masks", "masks")
    assert (status, printed) == (0, "plates@2\n")
    assert "Masks marked 6 of the 6 defects." in notes

    masked = Store().load("plates@2", device="cpu")
    described = masked.feedback.defects.descriptors[HOT_PATCHES].any(2)
    assert set(described.sum(1).tolist()) == {4, 16}  # the cells that each box touches
    fresh = plates(3, seed=2)
    assert [result.kind for result in masked.score([scratched(image, SCRATCH) for image in fresh])] == ["scratch"] * 3
    assert [result.kind for result in masked.score([painted(image) for image in fresh])] == ["paint"] * 3


def test_a_mask_of_another_size_is_cut_to_the_region_and_a_defect_needs_none(inspector, tmp_path):
    pixels = np.zeros((32, 32, 3), np.uint8)
    frame = Frame(pixels, (192, 128), (96, 32, 64, 64), pixels)
    defects = [Correction(f"{number:05}.png", frame, number, None) for number in range(3)]
    folder_of(tmp_path, [box(56, 20, 4, 8, (64, 96)), box(0, 0, 0, 0)])
    found = with_masks(defects, Masks(str(tmp_path), DEFAULT_LIMITS), inspector.feedback)
    assert np.array_equal(found[0].marked, box(8, 4, 4, 8, (32, 32)) > 0)
    assert [each.marked for each in found[1:]] == [None, None]
    folder_of(tmp_path, [box(*SCRATCH)])
    with pytest.raises(OodflowError, match="marks nothing in the region"):
        with_masks(defects, Masks(str(tmp_path), DEFAULT_LIMITS), inspector.feedback)


def test_masks_that_cannot_be_used_are_refused_with_the_cause(inspector, detector, tmp_path):
    masks = folder_of(tmp_path / "masks", [box(*SCRATCH)])
    for model, options, cause in (
        (inspector, {"alpha": 0.1}, "give the defects too"),
        (inspector, {"defect": plates(1, seed=1)}, "name each as its image is named"),
        (inspector, {"defect": folder_of(tmp_path / "square", scenes(1, side=128))}, "is 192 x 128, but"),
        (detector, {"defect": scenes(1)}, "cannot use masks"),
    ):
        with pytest.raises(OodflowError, match=cause):
            model.teach(masks=masks, **options)
