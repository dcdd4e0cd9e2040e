import numpy as np
import pytest

from oodflow import Detector
from oodflow.errors import InputError
from support.pictures import scenes

SQUARE = list(scenes(12, side=40))
WIDE = [image[:20] for image in scenes(6, seed=1, side=40)]


def fitted(images, **options):
    return Detector.fit(images, spaces=["pixel-ae"], epochs=1, device="cpu", **options).manifest


def test_a_region_on_images_of_several_shapes_is_refused_for_that_cause():
    with pytest.raises(InputError, match=r"one shape, but 6 of the 14 are not shaped like 40 x 40 \(.* is 40 x 20\)"):
        fitted(SQUARE[:8] + WIDE, roi=(0, 0, 16, 16))


def test_a_plain_mask_of_half_the_size_becomes_a_region_and_other_shapes_are_counted():
    mask = np.zeros((20, 20), np.uint8)
    mask[2:18, 4:16] = 255
    manifest = fitted(SQUARE + WIDE, mask=mask)
    assert (manifest.view.roi, manifest.view.mask) == ((8, 4, 24, 32), None)
    assert manifest.images.left_out() == {"of another shape": 6}
    assert "left out: a region or a mask takes images of one shape" in manifest.images.warnings[0]
