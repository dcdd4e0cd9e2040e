"""Paths such as `clip.mp4#120`, which name one picture of a file as its result does."""

import os
import re

_NUMBERED = re.compile(r"(.+)#([0-9]{1,12})", re.DOTALL)


def split(path: str) -> tuple[str, int] | None:
    """The file and the picture's number. None if the path names no such file, or is itself a file's name."""
    found = _NUMBERED.fullmatch(path)
    if not found or os.path.exists(path) or not os.path.isfile(found[1]):
        return None
    return found[1], int(found[2])


def exists(path: str) -> bool:
    """Whether the path names a folder, a file, or a picture in a file."""
    return os.path.exists(path) or split(path) is not None
