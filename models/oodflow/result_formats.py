"""Results as lines of JSON or CSV."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from typing import Any

from oodflow.results import SpaceResult

Row = dict[str, Any]
"""A `Result` in its JSON form."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def jsonl_lines(rows: Iterable[Row]) -> Iterator[str]:
    return (json.dumps(row, allow_nan=False) + "\n" for row in rows)


def csv_lines(rows: Iterable[Row], spaces: list[str]) -> Iterator[str]:
    columns = [(space, field) for space in spaces for field in SpaceResult.model_fields]
    yield _csv_line(["filename", "ood", "p_value", "score", *(f"{space}.{field}" for space, field in columns), "error"])
    for row in rows:
        if "error" in row:
            yield _csv_line([row["filename"], *[""] * (3 + len(columns)), row["error"]])
        else:
            figures = [row["spaces"][space][field] for space, field in columns]
            yield _csv_line([row["filename"], str(row["ood"]).lower(), row["p_value"], row["score"], *figures, ""])


def _csv_line(cells: list[Any]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(_inert(cell) if isinstance(cell, str) else cell for cell in cells)
    return line.getvalue()


def _inert(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    return "'" + text if text.startswith(_FORMULA_STARTS) or text.lstrip().startswith(_FORMULA_STARTS) else text
