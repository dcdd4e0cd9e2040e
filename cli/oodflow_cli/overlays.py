"""`score --overlays`: flagged pictures as files, with their boxes and heat."""

import os
import re
from collections import deque
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from oodflow.errors import InputError
from oodflow.images.data import Data
from oodflow.images.decode import upright_image
from oodflow.images.items import Item
from oodflow.images.spool import Spool
from oodflow.results import Result
from oodflow.scorer import Scorer
from oodflow.verdicts.overlays import overlay

_SUFFIX = ".overlay.jpg"
_LONGEST_STEM_BYTES = 200


def drawing(scorer: Scorer, images: Data, folder: Path) -> Iterator[Result]:
    """The results of a scorer that explains. A flagged picture is read again, to be drawn on at its full size."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"cannot write overlays to {folder}: it is not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    waiting, taken = deque[Item](), set[str]()

    def remembered(spool: Spool) -> Iterator[Item]:
        for item in images:
            try:
                item = item if item.lasting else spool.keep(item, item.read())[0]
            except InputError as error:
                item = Item.broken(item.name, error)
            waiting.append(item)
            yield item

    with Spool() as spool:
        for result, *_ in scorer.stream(Data(remembered(spool), images.limits)):
            item = waiting.popleft()
            if result.ood:
                picture = upright_image(item.read(), images.limits)
                overlay(picture, result, picture.size).save(folder / _file_name(result.filename, taken), quality=92)
            yield result


def _file_name(image: str, taken: set[str]) -> str:
    """Never a path, and never the name of another overlay of this run, even on a disk that ignores case."""
    stem = re.sub(r"[^\w.#-]", "_", image.rpartition("/")[2]).lstrip(".")
    stem = os.fsencode(stem)[-_LONGEST_STEM_BYTES:].decode(errors="ignore")
    names = (f"{stem}{f'-{number}' if number > 1 else ''}{_SUFFIX}" for number in count(1))
    name = next(name for name in names if name.casefold() not in taken)
    taken.add(name.casefold())
    return name
