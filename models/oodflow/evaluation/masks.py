"""A folder of pictures that show where the defects are, and which of them belongs to an image."""

import os
import re
from collections import defaultdict
from itertools import takewhile
from pathlib import PurePosixPath

import numpy as np

from oodflow.errors import InputError
from oodflow.inputs.data import Data
from oodflow.inputs.decode import upright_image
from oodflow.inputs.frames import Size
from oodflow.inputs.items import Item
from oodflow.inputs.limits import ImageLimits
from oodflow.inputs.view import same_shape

_SUFFIX = re.compile(r"[_-](mask|gt|label)$", re.IGNORECASE)


class Masks:
    """An image's mask has its name, perhaps with `_mask`, `_gt` or `_label` added, and any extension."""

    def __init__(self, folder: str, limits: ImageLimits) -> None:
        if not os.path.isdir(folder):
            raise InputError(f"{folder}: no such folder of masks")
        self.folder, self._limits = folder, limits
        self._by_stem = defaultdict[str, list[Item]](list)
        for item in Data(folder, limits):
            stem = PurePosixPath(item.name).stem
            for name in {stem, _SUFFIX.sub("", stem)}:
                self._by_stem[name].append(item)

    def find(self, image: str, size: Size) -> np.ndarray | None:
        """True on the defect. Among masks of one name, it is the one in folders that are named like the image's."""
        if not (found := self._by_stem.get(PurePosixPath(image).stem)):
            return None
        best, *others = sorted(found, key=lambda item: -_shared_folders(item.name, image))
        if others and _shared_folders(others[0].name, image) == _shared_folders(best.name, image):
            raise InputError(f"{best.name} and {others[0].name} could both be the mask of {image}: name one folder")
        try:
            mask = upright_image(best.read(), self._limits)
        except InputError as error:
            raise type(error)(f"{best.name}: {error}") from None
        if not same_shape(mask.size, size):
            raise InputError(f"{best.name} is {mask.width} x {mask.height}, but {image} is {size[0]} x {size[1]}")
        levels = np.asarray(mask.convert("L"))
        return levels > levels.max() // 2  # some sets mark a defect with 1, and some with 255


def _shared_folders(first: str, second: str) -> int:
    pairs = zip(*(reversed(PurePosixPath(path).parent.parts) for path in (first, second)), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
