"""A text file of paths, one on each line."""

import os
from collections.abc import Iterator

from oodflow.errors import InputError

_LONGEST_LINE = 8192


def lines(path: str) -> Iterator[str]:
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        while line := file.readline(_LONGEST_LINE):
            if "\0" in line:
                raise InputError("a list of paths must be saved as UTF-8, and this may be UTF-16")
            if line := line.strip().strip('"'):
                yield line


def locate(line: str, listed_in: str) -> str:
    """A relative path may start from here or from the list's folder."""
    beside = os.path.join(os.path.dirname(listed_in), line)
    found = [path for path in (line, beside) if os.path.exists(path)]
    if not found:
        raise InputError("no such file or folder")
    if not os.path.samefile(found[0], found[-1]):
        raise InputError("both this folder and the list's have such a file: write the whole path")
    return found[0]
