"""When a frame is said to have moved."""

import numpy as np

from oodflow.explain.moves import move_of, usual_move
from oodflow.inputs.frames import Frame


def block(right):
    image = np.zeros((32, 32, 3), np.uint8)
    image[10:22, 10 + right : 22 + right] = 200
    return Frame.of(image)


def test_a_move_that_normal_images_make_too_is_no_reason():
    mean = block(0).overview.mean(2) / 255
    usual = usual_move([block(right) for right in (-2, 0, 3)], mean)
    assert usual == (3 / 32, 0)
    assert move_of(block(-3), mean, usual) is None
    assert move_of(block(-4), mean, usual) == "moved by about 12% to the left"
    assert move_of(block(1), mean, (0, 0)) is None
