"""Lists of paths: a text file with one on each line, or a spreadsheet with a column of them."""

import csv
import os
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from oodflow.errors import InputError
from oodflow.inputs.formats import filetypes
from oodflow.inputs.sources import fragments

_SHEETS = (".csv", ".tsv")
_LONGEST_LINE = 65536
_DELIMITERS = (",", ";", "\t", "|")
_TITLE_ROWS = 30
_HEADINGS = ("path", "filepath", "imagepath", "imgpath", "filename", "file", "imagefile", "image", "img")
"""Of the column of paths, in lower case and without punctuation. The first that a sheet has counts."""


class _Layout(NamedTuple):
    delimiter: str
    first_row: int
    column: int


def is_list(path: str) -> bool:
    """Whether a path names a list. A picture under such a name is still a picture."""
    if not (path.lower().endswith((".txt", *_SHEETS)) and os.path.isfile(path)):
        return False
    with open(path, "rb") as file:
        return not filetypes.is_picture(file.read(filetypes.HEAD_BYTES))


def lines(path: str) -> Iterator[str]:
    """The paths in a list, as they are written. The whole file is checked before the first is given."""
    read = _cells if path.lower().endswith(_SHEETS) else _plain_lines
    for _ in read(path):
        pass
    yield from read(path)


def locate(line: str, listed_in: str) -> str:
    """The file that a line names. A relative path may start from here or from the list's folder."""
    # Windows writes backslashes, and a results file has an apostrophe before a name that looks like a formula.
    for spelling in (line, line.replace("\\", "/"), line.removeprefix("'")):
        beside = os.path.join(os.path.dirname(listed_in), spelling)
        found = [path for path in (spelling, beside) if fragments.exists(path)]
        if len({os.path.realpath(path) for path in found}) > 1:
            raise InputError("both this folder and the list's have such a file: write the whole path")
        if found:
            return found[0]
    raise InputError("no such file or folder")


def _text(path: str) -> Iterator[str]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            for line in iter(lambda: file.readline(_LONGEST_LINE), ""):
                if "\0" in line:
                    raise UnicodeError
                yield line
    except UnicodeError:
        raise InputError(
            "a list of paths must be saved as UTF-8, and this is not: it may be UTF-16, or in a Windows code page"
        ) from None


def _plain_lines(path: str) -> Iterator[str]:
    for line in _text(path):
        name = line.strip().strip('"')
        if name:
            yield name


def _cells(path: str) -> Iterator[str]:
    try:
        layout = _layout(list(islice(_text(path), _TITLE_ROWS)))
        rows = csv.reader(_text(path), delimiter=layout.delimiter, skipinitialspace=True)
        for row in islice(rows, layout.first_row, None):
            cells = [cell.strip() for cell in row]
            if not any(cells):
                continue
            if layout.column >= len(cells) or not cells[layout.column]:
                raise InputError(f"line {rows.line_num} has no path in column {layout.column + 1}")
            yield cells[layout.column]
    except csv.Error as error:
        raise InputError(f"it cannot be read as CSV: {error}") from None


def _layout(head: list[str]) -> _Layout:
    """Where the paths are: under a known heading, or else in the one column that names pictures."""
    tables = {each: list(csv.reader(head, delimiter=each, skipinitialspace=True)) for each in _DELIMITERS}
    for number in range(len(head)):
        rows = {delimiter: table[number] for delimiter, table in tables.items() if number < len(table)}
        for delimiter, row in sorted(rows.items(), key=lambda pair: -len(pair[1])):
            headings = [re.sub(r"[\W_]", "", cell.lower()) for cell in row]
            for heading in _HEADINGS:
                if heading in headings:
                    return _Layout(delimiter, number + 1, headings.index(heading))
            pictures = [column for column, cell in enumerate(row) if _names_a_picture(cell.strip())]
            if len(pictures) > 1:
                raise InputError("several columns name pictures: give the one to read the heading 'filename'")
            if pictures:
                return _Layout(delimiter, number, pictures[0])
    raise InputError("no column holds paths of images: give the one to read the heading 'filename'")


def _names_a_picture(cell: str) -> bool:
    return filetypes.is_named_as_picture(re.sub(r"#\d+$", "", cell))
