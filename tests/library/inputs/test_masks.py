import numpy as np
import pytest
from PIL import Image, ImageFilter

from oodflow.errors import InputError
from oodflow.inputs.limits import DEFAULT_LIMITS
from oodflow.inputs.masks import Masks

CLASSES = np.zeros((48, 64), np.uint8)
CLASSES[8:24, 8:24] = 1
CLASSES[32:40, 40:56] = 2
MARKS = CLASSES > 0


def coloured(*colours):
    return Image.fromarray(np.array(colours, np.uint8)[CLASSES])


def with_palette(*colours):
    image = Image.fromarray(CLASSES)
    image.putpalette([level for colour in colours for level in colour])
    return image


FORMS = {
    "white.png": Image.fromarray(MARKS),
    "classes.png": Image.fromarray(CLASSES),
    "greys.png": coloured(0, 60, 255),
    "sixteen-bits.png": Image.fromarray(CLASSES.astype(np.uint16)),
    "floats.tif": Image.fromarray(MARKS.astype(np.float32)),
    "palette.png": with_palette((0, 0, 0), (128, 0, 0), (0, 0, 128)),
    "palette-without-black.png": with_palette((68, 1, 84), (33, 145, 140), (253, 231, 37)),
    "red-on-transparent.png": coloured((255, 255, 255, 0), (255, 0, 0, 255), (0, 0, 90, 128)),
    "black-on-transparent.png": coloured((0, 0, 0, 0), (0, 0, 0, 255), (0, 0, 0, 255)),
    "lossy.jpg": coloured(0, 255, 255),
}


def found(folder, name, image):
    image.save(folder / name)
    return Masks(str(folder), DEFAULT_LIMITS).find(f"defects/{name}", (64, 48))


@pytest.mark.parametrize("name", FORMS)
def test_every_mark_is_a_defect(tmp_path, name):
    assert np.array_equal(found(tmp_path, name, FORMS[name]), MARKS)


def test_soft_edges_do_not_widen_a_defect(tmp_path):
    marks = found(tmp_path, "soft.png", coloured(0, 255, 255).filter(ImageFilter.GaussianBlur(2)))
    assert 0.85 * MARKS.sum() < marks.sum() <= MARKS.sum()


def test_marks_on_white_are_refused(tmp_path):
    with pytest.raises(InputError, match="no black background"):
        found(tmp_path, "red.png", coloured((255, 255, 255), (255, 0, 0), (255, 0, 0)))
