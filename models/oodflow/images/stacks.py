"""Reading `.npy` and IDX files one image at a time, so that memory stays flat."""

import math
import struct
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
from numpy.lib import format as npy

from oodflow.errors import InputError
from oodflow.images.arrays import check_dtype, is_stack
from oodflow.images.items import Item
from oodflow.images.limits import ImageLimits

NPY_MAGIC = b"\x93NUMPY"
IDX_IMAGES_MAGIC = (b"\0\0\x08\x03", b"\0\0\x08\x04")
_COLUMN_MAJOR_BYTES = 2**30

Spend = Callable[[int], None]
"""Told how many bytes are about to be expanded; raises `LimitError` if that is too many."""


def read_npy(name: str, stream: IO[bytes], limits: ImageLimits, spend: Spend) -> Iterator[Item]:
    if npy.read_magic(stream) != (1, 0):  # later versions exist only for records, and may have a header of any size
        raise InputError("only plain arrays can be read: save the images with numpy.save")
    shape, column_major, dtype = npy.read_array_header_1_0(stream)
    stack = _admit(shape, dtype, limits, spend)
    if stack and not column_major:
        yield from _rows(name, stream, shape, dtype)
        return
    if math.prod(shape) * dtype.itemsize > _COLUMN_MAJOR_BYTES:
        raise InputError("a large array in Fortran order cannot be streamed: save numpy.ascontiguousarray of it")
    whole = _take(stream, shape[::-1], dtype).T if column_major else _take(stream, shape, dtype)
    if stack:
        yield from (Item.holding(f"{name}#{index}", row) for index, row in enumerate(whole))
    else:
        yield Item.holding(name, whole)


def read_idx(name: str, stream: IO[bytes], limits: ImageLimits, spend: Spend) -> Iterator[Item]:
    axes = stream.read(4)[3]
    shape, dtype = struct.unpack(f">{axes}I", stream.read(4 * axes)), np.dtype(np.uint8)
    shape = shape if axes == 4 else (*shape, 1)
    _admit(shape, dtype, limits, spend)
    yield from _rows(name, stream, shape, dtype)


def _admit(shape: tuple[int, ...], dtype: np.dtype, limits: ImageLimits, spend: Spend) -> bool:
    """Check a header before any data is read, and tell whether it describes a stack."""
    check_dtype(dtype)
    stack = is_stack(shape)
    spend(math.prod(shape) * dtype.itemsize)
    limits.check_bytes(math.prod(shape[1:] if stack else shape) * dtype.itemsize)
    return stack


def _rows(name: str, stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> Iterator[Item]:
    for index in range(shape[0]):
        yield Item.holding(f"{name}#{index}", _take(stream, shape[1:], dtype))


def _take(stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    if len(data := stream.read(size)) < size:
        raise InputError("the array is truncated: it ends before its last image")
    return np.frombuffer(data, dtype).reshape(shape)
