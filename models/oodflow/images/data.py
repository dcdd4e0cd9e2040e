"""Whatever a caller passes as images, as one stream of named items."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from oodflow.errors import InputError
from oodflow.images.arrays import check_dtype, is_stack
from oodflow.images.items import Item
from oodflow.images.limits import DEFAULT_LIMITS, ImageLimits
from oodflow.images.reader import Reader

Images = str | os.PathLike[str] | bytes | Image.Image | np.ndarray | Iterable[Any]
"""A path, an image, an array or tensor of one or many images, or any iterable of those."""


class Data:
    def __init__(self, images: Images, limits: ImageLimits = DEFAULT_LIMITS, skipped: int = 0) -> None:
        """`skipped` counts the clutter that was passed over before these images were gathered."""
        self.limits = limits
        self._images, self._skipped_before = images, skipped
        self._reader = Reader(limits)

    @staticmethod
    def of(images: Images) -> "Data":
        return images if isinstance(images, Data) else Data(images)

    @property
    def skipped(self) -> int:
        """How many files were passed over as clutter, so far."""
        return self._skipped_before + self._reader.skipped

    def __iter__(self) -> Iterator[Item]:
        """Inputs without a name are called `#0`, `#1`, ... by their position."""
        self._reader.skipped = 0
        for position, item in enumerate(self._items(self._images)):
            yield item if item.name else Item(f"#{position}", item.read)

    def _items(self, images: Any) -> Iterator[Item]:
        if isinstance(images, Item):
            yield images
        elif isinstance(images, str | os.PathLike):
            yield from self._reader.from_path(os.fspath(images))
        elif isinstance(images, bytes | Image.Image):
            yield Item.holding("", images)
        elif hasattr(images, "__array__") and (values := _as_array(images)).dtype.kind not in "OU":
            check_dtype(values.dtype)
            yield from (Item.holding("", row) for row in (values if is_stack(values.shape) else [values]))
        elif isinstance(images, Iterable):
            for element in images:
                yield from self._items(element)
        else:
            raise InputError(f"cannot read images from a {type(images).__name__}: pass paths, PIL images or arrays")


def one_file(image: Images, what: str) -> bytes:
    """A single image in any form, as the bytes of a file."""
    files = [item.file_bytes() for item in islice(Data(image), 2)]
    if len(files) != 1:
        raise InputError(f"{what} must be one image")
    return files[0]


def _as_array(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
