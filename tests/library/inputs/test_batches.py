import numpy as np
import pytest

from oodflow.errors import InputError
from oodflow.inputs import batches
from oodflow.inputs.data import Data
from oodflow.inputs.view import WHOLE
from oodflow.progress import silent
from support.pictures import encoded


def decoded(images, read_ahead=False):
    return list(batches.decoded(Data(images), WHOLE, 4, 3, read_ahead, silent))


@pytest.mark.parametrize("read_ahead", [False, True])
def test_large_small_and_broken_files_keep_their_order(monkeypatch, read_ahead):
    monkeypatch.setattr(batches, "_BYTES_A_THREAD", 100_000)
    files = [encoded(np.full((500 if level % 3 else 8, 500), level, np.uint8), "BMP") for level in range(10)]
    files[4] = files[4][:100_000]
    found = decoded(files, read_ahead)
    outcomes = [outcome for batch in found for _, outcome in batch]

    assert [len(batch) for batch in found] == [4, 4, 2]
    assert isinstance(broken := outcomes.pop(4), InputError)
    assert "truncated" in str(broken)
    assert [frame.overview.max() for frame in outcomes] == [0, 1, 2, 3, 5, 6, 7, 8, 9]


@pytest.mark.parametrize("side", [16, 600])
def test_a_camera_may_fill_one_array_again_and_again(side):
    def camera():
        buffer = np.zeros((side, side, 3), np.uint8)
        for level in range(4):
            buffer[:] = level
            yield buffer

    assert [frame.overview.max() for _, frame in decoded(camera())[0]] == [0, 1, 2, 3]
