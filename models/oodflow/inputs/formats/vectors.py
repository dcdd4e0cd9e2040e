"""Embeddings in place of images. Each row travels as a small file of its own, and becomes a frame."""

import numpy as np

from oodflow.errors import InputError, LimitError
from oodflow.inputs.frames import Frame

MOST_WIDTH = 4096
"""The flow's whitening takes time and memory by the square of it."""
MAGIC = b"\x93VECTOR1"
_FLOATS = np.dtype("<f4")
_LARGEST = 1e12
"""Beyond it, a likelihood could overflow."""


def check_matrix(shape: tuple[int, ...], dtype: np.dtype) -> None:
    if dtype.kind not in "biuf" or len(shape) not in (1, 2) or shape[-1] < 1 or min(shape) < 0:
        raise InputError(f"the vectors space takes N x D numbers, not an array of {dtype} with the shape {shape}")
    if shape[-1] > MOST_WIDTH:
        raise LimitError(f"a vector of {shape[-1]} numbers is over the limit of {MOST_WIDTH}: reduce it, as by PCA")


def as_file(row: np.ndarray) -> bytes:
    with np.errstate(over="ignore"):
        return MAGIC + row.astype(_FLOATS).tobytes()


def from_file(file: object, width: int | None) -> Frame:
    if not (isinstance(file, bytes) and file.startswith(MAGIC)):
        raise InputError("this detector takes vectors, not images: give it an N x D array or an .npy file")
    row = np.frombuffer(file, _FLOATS, (len(file) - len(MAGIC)) // _FLOATS.itemsize, len(MAGIC))
    check_matrix(row.shape, row.dtype)
    if width not in (None, len(row)):
        raise InputError(f"this vector has {len(row)} numbers, and the detector takes {width}")
    if not np.abs(row).max() <= _LARGEST:
        raise InputError(f"this vector holds a value that is not a number, or is beyond {_LARGEST:g}")
    return as_frame(row)


def as_frame(row: np.ndarray) -> Frame:
    """Its overview is a strip of greys, for wherever a picture is shown."""
    greys = (128 + 127 * row / max(float(np.abs(row).max()), 1e-30)).astype(np.uint8)
    return Frame(np.broadcast_to(greys[:, None], (1, len(row), 3)), (len(row), 1), (0, 0, len(row), 1), vector=row)
