"""Pictures that show where the defects are, and which of them belongs to an image."""

import os
import re
from collections import defaultdict
from itertools import takewhile
from pathlib import PurePosixPath

import numpy as np
from PIL import Image

from oodflow.errors import InputError
from oodflow.inputs.data import Data, Images
from oodflow.inputs.decode import naming_the_cause, opened, orientation_of
from oodflow.inputs.formats.rasters import Raster
from oodflow.inputs.formats.upright import TURNS
from oodflow.inputs.frames import Size
from oodflow.inputs.items import Item
from oodflow.inputs.limits import ImageLimits
from oodflow.inputs.view import same_shape

_SUFFIX = re.compile(r"[_-](mask|gt|label)$", re.IGNORECASE)
_MOST_CLASSES = 32
"""A mask with more levels has soft edges, and is cut at half of its highest."""


class Masks:
    """An image's mask has its name, perhaps with `_mask`, `_gt` or `_label` added, and any extension."""

    def __init__(self, masks: Images, limits: ImageLimits) -> None:
        self.origin = "the files given"
        if isinstance(masks, str | os.PathLike):
            self.origin = os.fspath(masks)
            if not os.path.exists(masks):
                raise InputError(f"{self.origin}: no such folder of masks")
        data = masks if isinstance(masks, Data) else Data(masks, limits)
        self._limits = data.limits
        self._by_stem = defaultdict[str, list[Item]](list)
        for item in data:
            stem = PurePosixPath(item.name).stem
            for name in {stem, _SUFFIX.sub("", stem)}:
                self._by_stem[name].append(item)

    def find(self, image: str, size: Size) -> np.ndarray | None:
        """True on the defect. Among masks of one name, it is the one in folders that are named like the image's."""
        found = self._by_stem.get(PurePosixPath(image).stem)
        if not found:
            return None
        best, *others = sorted(found, key=lambda item: -_shared_folders(item.name, image))
        if others and _shared_folders(others[0].name, image) == _shared_folders(best.name, image):
            raise InputError(f"{best.name} and {others[0].name} could both be the mask of {image}: name one folder")
        try:
            with naming_the_cause():
                marks = _marks(opened(best.read(), self._limits))
        except InputError as error:
            raise type(error)(f"{best.name}: {error}") from None
        height, width = marks.shape
        if not same_shape((width, height), size):
            raise InputError(f"{best.name} is {width} x {height}, but {image} is {size[0]} x {size[1]}")
        return marks


def _marks(mask: Image.Image | Raster) -> np.ndarray:
    """Where a mask marks a defect, upright. Every class and colour is a mark; black and transparent are not."""
    if isinstance(mask, Raster):
        values = mask.values
        orientation = mask.orientation
    else:
        values = np.asarray(mask.convert("RGBA"))
        orientation = orientation_of(mask)
    levels = values[..., : 1 if values.shape[2] < 3 else 3].max(2)
    if values.shape[2] in (2, 4) and values[..., -1].any() and not values[..., -1].all():
        alpha = values[..., -1]
        levels = np.where(alpha > 0, levels, 0)
        if not levels.any() or levels[alpha > 0].all():  # a layer with only the marks on it, which may be black
            levels = alpha
    elif isinstance(mask, Image.Image) and mask.mode == "P" and levels.all() and np.ptp(np.asarray(mask)) > 0:
        levels = np.asarray(mask)  # no colour is black, so the classes count, and 0 is the background
    is_soft = getattr(mask, "format", None) == "JPEG" or len(np.unique(levels)) > _MOST_CLASSES
    marks = levels > (levels.max() / 2 if is_soft else 0)
    if marks.all() and np.ptp(values[..., :3], axis=(0, 1)).any():
        raise InputError("it has no black background, so its defects cannot be told from the rest")
    turn = TURNS.get(orientation)
    return marks if turn is None else np.asarray(Image.fromarray(marks).transpose(turn))


def _shared_folders(first: str, second: str) -> int:
    pairs = zip(*(reversed(PurePosixPath(path).parent.parts) for path in (first, second)), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
