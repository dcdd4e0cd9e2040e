"""Flagged pictures as files, with their boxes and heat."""

import os
import re
from collections import deque
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from oodflow.errors import InputError
from oodflow.explain.overlays import overlay
from oodflow.inputs.data import Data
from oodflow.inputs.decode import Picture, upright_image
from oodflow.inputs.items import Item
from oodflow.inputs.limits import NO_LIMITS
from oodflow.inputs.spool import Spool
from oodflow.inputs.window import Window
from oodflow.result_files import Row
from oodflow.results import Result

if TYPE_CHECKING:
    from oodflow.scorer import Scorer

_SUFFIX = ".overlay.jpg"
_LONGEST_STEM_BYTES = 200
_EXPLAINING = ("reasons", "heatmap", "local_rank")


class OverlayFolder:
    """A folder to which overlays are written."""

    def __init__(self, folder: Path, window: Window | None, replacing: bool = True) -> None:
        """With `replacing`, the overlays of an earlier run give way."""
        if folder.exists() and not folder.is_dir():
            raise InputError(f"cannot write overlays to {folder}: it is not a folder")
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._window = window
        self._taken = set() if replacing else {name.casefold() for name in os.listdir(folder)}

    def add(self, picture: Picture, result: Result) -> Path:
        image = upright_image(picture, NO_LIMITS, self._window)
        path = self._folder / self._name(result.filename)
        overlay(image, result, image.size).save(path, quality=92)
        return path

    def _name(self, image: str) -> str:
        """A file name that is never a path, and never the name of another overlay, in any case."""
        stem = re.sub(r"[^\w.#-]", "_", image.rpartition("/")[2]).lstrip(".")
        stem = os.fsencode(stem)[-_LONGEST_STEM_BYTES:].decode(errors="ignore")
        names = (f"{stem}{f'-{number}' if number > 1 else ''}{_SUFFIX}" for number in count(1))
        name = next(name for name in names if name.casefold() not in self._taken)
        self._taken.add(name.casefold())
        return name


def require_apart(folder: Path | None, data: list[str]) -> None:
    if folder and any(folder.resolve().is_relative_to(Path(path).resolve()) for path in data):
        raise InputError(f"{folder} lies among the images, so its overlays would be scored too: name another folder")


def unexplained(row: Row) -> Row:
    """The result without the fields that were computed only for the drawing."""
    return {field: value for field, value in row.items() if field not in _EXPLAINING}


def drawing(scorer: "Scorer", images: Data, overlay_folder: OverlayFolder) -> Iterator[Result]:
    """The results of a scorer that explains. A flagged picture is read again, to be drawn on at its full size."""
    waiting = deque[Item]()

    def remembered(spool: Spool) -> Iterator[Item]:
        for item in images:
            try:
                item = item if item.lasting else spool.keep(item, item.read())[0]
            except InputError as error:
                item = item.failing(error)
            waiting.append(item)
            yield item

    with Spool() as spool:
        for result, *_ in scorer.stream(Data(remembered(spool), images.limits)):
            item = waiting.popleft()
            if result.ood:
                overlay_folder.add(item.read(), result)
            yield result
