"""Whatever a caller passes as images, as one stream of named items."""

import io
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from numbers import Number
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np
from PIL import Image

from oodflow.errors import InputError
from oodflow.inputs.formats import filetypes, vectors
from oodflow.inputs.formats.arrays import check_dtype, is_stack
from oodflow.inputs.formats.multiframe import EVERY_FRAME, FrameSampling
from oodflow.inputs.items import Item
from oodflow.inputs.limits import DEFAULT_LIMITS, ImageLimits
from oodflow.inputs.sources import datasets
from oodflow.inputs.sources.reader import Reader
from oodflow.inputs.sources.vector_reader import VectorReader
from oodflow.inputs.view import View

Images = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | np.ndarray | Iterable[Any]
"""A path, an open file, an image, an array or tensor of one or many images, or any iterable of those."""


class Data:
    """Images in any form that `Images` allows. Iterating gives an `Item` for each, and decodes none."""

    def __init__(
        self,
        images: Images,
        limits: ImageLimits = DEFAULT_LIMITS,
        skipped: int = 0,
        sampling: FrameSampling = EVERY_FRAME,
    ) -> None:
        """`skipped` counts the other files that were passed over before these images were gathered."""
        self.limits = limits
        self._images = images
        self._skipped_before = skipped
        self._reader = Reader(limits, sampling=sampling)

    @staticmethod
    def of(images: Images, sampling: FrameSampling = EVERY_FRAME) -> "Data":
        return images if isinstance(images, Data) else Data(images, sampling=sampling)

    def for_view(self, view: View) -> "Data":
        """This object, set to read a matrix as rows if the view takes vectors, and otherwise as one picture."""
        if view.vectors and not isinstance(self._reader, VectorReader):
            self._reader = VectorReader(self.limits)
        return self

    @property
    def skipped(self) -> int:
        """How many files were passed over so far, for not being images."""
        return self._skipped_before + self._reader.skipped

    @property
    def named_paths(self) -> set[str]:
        """The paths that the caller gave, as against those that were found in them."""
        given = self._images if isinstance(self._images, list | tuple) else [self._images]
        return {os.path.normpath(each) for each in given if isinstance(each, str | os.PathLike)}

    def __iter__(self) -> Iterator[Item]:
        """Inputs without a name are called `#0`, `#1`, ... by their position."""
        self._reader.skipped = 0
        for position, item in enumerate(self._items(self._images)):
            yield item if item.name else replace(item, name=f"#{position}")

    def _items(self, images: Any) -> Iterator[Item]:
        if isinstance(images, Item):
            yield images
        elif isinstance(images, str | os.PathLike):
            yield from self._reader.from_path(os.fspath(images))
        elif isinstance(self._reader, VectorReader):
            yield from self._vectors(images)
        elif isinstance(images, bytes) and filetypes.multiframe_kind(images):
            yield from self._reader.from_stream("", io.BytesIO(images))
        elif isinstance(images, bytes | Image.Image):
            yield Item.holding("", images)
        else:
            yield from self._collection(images)

    def _collection(self, images: Any) -> Iterator[Item]:
        unpacked = datasets.images_in(images)
        values = _as_array(images) if unpacked is None and hasattr(images, "__array__") else None
        if unpacked is not None:
            yield from self._items(unpacked)
        elif callable(getattr(images, "read", None)):
            yield from self._open_file(images)
        elif values is not None and values.dtype.kind not in "OU":
            check_dtype(values.dtype)
            yield from (Item.holding("", row) for row in (values if is_stack(values.shape) else [values]))
        elif isinstance(images, Iterable):
            for element in images:
                yield from self._items(element)
        else:
            raise InputError(f"cannot read images from a {type(images).__name__}: pass paths, PIL images or arrays")

    def _vectors(self, given: Any) -> Iterator[Item]:
        if isinstance(given, bytes) or callable(getattr(given, "read", None)):
            yield from self._open_file(io.BytesIO(given) if isinstance(given, bytes) else given)
        elif hasattr(given, "__array__") or (
            isinstance(given, list | tuple) and given and isinstance(given[0], Number)
        ):
            values = _as_array(given)
            vectors.check_matrix(values.shape, values.dtype)
            yield from (Item.holding("", vectors.as_file(row)) for row in np.atleast_2d(values))
        elif isinstance(given, Iterable):
            for element in given:
                yield from self._items(element)
        else:
            raise InputError(f"cannot read vectors from a {type(given).__name__}: pass an N x D array, or .npy files")

    def _open_file(self, file: Any) -> Iterator[Item]:
        if isinstance(file, io.TextIOBase):
            raise InputError("this file is open as text: open it with 'rb', or pass its path")
        if getattr(file, "closed", False):
            raise InputError("this file has been closed")
        name = file.name if isinstance(getattr(file, "name", None), str) else ""
        seekable = hasattr(file, "seekable") and file.seekable()
        with SpooledTemporaryFile(self.limits.max_bytes) as copy:
            if not seekable:
                shutil.copyfileobj(file, copy)
            yield from self._reader.from_stream(name, file if seekable else copy)


def one_file(image: Images, what: str) -> bytes:
    """A single image in any form, as the bytes of a file."""
    files = [item.file_bytes() for item in islice(Data(image), 2)]
    if len(files) != 1:
        raise InputError(f"{what} must be one image")
    return files[0]


def _as_array(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() else values  # numpy has no bfloat16
    return np.asarray(values)
