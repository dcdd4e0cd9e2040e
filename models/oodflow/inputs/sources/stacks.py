"""Reading `.npy` and IDX files one image at a time, so that memory stays flat."""

import math
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import IO

import numpy as np
from numpy.lib import format as npy

from oodflow.errors import InputError
from oodflow.inputs.formats import vectors
from oodflow.inputs.formats.arrays import check_dtype, is_stack
from oodflow.inputs.items import Item
from oodflow.inputs.limits import ImageLimits

NPY_MAGIC = b"\x93NUMPY"
IDX_IMAGES_MAGIC = (b"\0\0\x08\x03", b"\0\0\x08\x04")
_COLUMN_MAJOR_BYTES = 2**30

Spend = Callable[[int], None]
"""Told how many bytes are about to be expanded; raises `LimitError` if that is too many."""


def read_npy(name: str, stream: IO[bytes], limits: ImageLimits, spend: Spend) -> Iterator[Item]:
    shape, column_major, dtype = _header(stream)
    if _admit(shape, dtype, limits, spend):
        yield from _named(name, _rows(stream, shape, dtype, column_major))
    else:
        yield Item.holding(name, _whole(stream, shape, dtype, column_major))


def read_vectors(name: str, stream: IO[bytes], spend: Spend) -> Iterator[Item]:
    shape, column_major, dtype = _header(stream)
    vectors.check_matrix(shape, dtype)
    spend(math.prod(shape) * max(4, dtype.itemsize))
    if len(shape) == 1:
        yield Item.holding(name, vectors.as_file(_take(stream, shape, dtype)))
    else:
        yield from _named(name, map(vectors.as_file, _rows(stream, shape, dtype, column_major)))


def read_idx(name: str, stream: IO[bytes], limits: ImageLimits, spend: Spend) -> Iterator[Item]:
    axes = stream.read(4)[3]
    shape = struct.unpack(f">{axes}I", stream.read(4 * axes))
    dtype = np.dtype(np.uint8)
    shape = shape if axes == 4 else (*shape, 1)
    _admit(shape, dtype, limits, spend)
    yield from _named(name, _rows(stream, shape, dtype, column_major=False))


def _admit(shape: tuple[int, ...], dtype: np.dtype, limits: ImageLimits, spend: Spend) -> bool:
    """Check a header before any data is read, and tell whether it describes a stack."""
    check_dtype(dtype)
    stack = is_stack(shape)
    spend(math.prod(shape) * dtype.itemsize)
    limits.check_bytes(math.prod(shape[1:] if stack else shape) * dtype.itemsize)
    return stack


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if npy.read_magic(stream) != (1, 0):  # later versions exist only for records, and may have a header of any size
        raise InputError("only plain arrays can be read: save the images with numpy.save")
    return npy.read_array_header_1_0(stream)


def _named(name: str, rows: Iterable[np.ndarray | bytes]) -> Iterator[Item]:
    return (Item.holding(f"{name}#{index}", row) for index, row in enumerate(rows))


def _rows(stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype, column_major: bool) -> Iterable[np.ndarray]:
    if column_major:
        return _whole(stream, shape, dtype, column_major)
    return (_take(stream, shape[1:], dtype) for _ in range(shape[0]))


def _whole(stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype, column_major: bool) -> np.ndarray:
    if math.prod(shape) * dtype.itemsize > _COLUMN_MAJOR_BYTES:
        raise InputError("a large array in Fortran order cannot be streamed: save numpy.ascontiguousarray of it")
    return _take(stream, shape[::-1], dtype).T if column_major else _take(stream, shape, dtype)


def _take(stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    data = stream.read(size)
    if len(data) < size:
        raise InputError("the array is truncated: it ends before its last image")
    return np.frombuffer(data, dtype).reshape(shape)
