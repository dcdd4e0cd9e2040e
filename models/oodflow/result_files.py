"""Results as lines of JSON or CSV."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from typing import Any

from oodflow.results import SpaceResult

Row = dict[str, Any]
"""A `Result` in its JSON form."""

_BOX_COLUMNS = ("box.x", "box.y", "box.width", "box.height")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def jsonl_lines(rows: Iterable[Row]) -> Iterator[str]:
    return (json.dumps(row, allow_nan=False) + "\n" for row in rows)


def csv_lines(rows: Iterable[Row], spaces: list[str]) -> Iterator[str]:
    """The box is the first region's. New columns go last, since some readers count them."""
    columns = [(space, field) for space in spaces for field in SpaceResult.model_fields]
    names = [f"{space}.{field}" for space, field in columns]
    yield _csv_line(["filename", "ood", "p_value", "score", *names, "error", *_BOX_COLUMNS, "reason", "time"])
    for row in rows:
        if "error" in row:
            verdict = [""] * (3 + len(columns))
        else:
            figures = [row["spaces"][space][field] for space, field in columns]
            verdict = [str(row["ood"]).lower(), row["p_value"], row["score"], *figures]
        box = row["regions"][0]["box"] if row.get("regions") else [""] * len(_BOX_COLUMNS)
        yield _csv_line(
            [row["filename"], *verdict, row.get("error", ""), *box, row.get("reason", ""), row.get("time", "")]
        )


def _csv_line(cells: list[Any]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(_inert(cell) if isinstance(cell, str) else cell for cell in cells)
    return line.getvalue()


def _inert(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    return "'" + text if text.startswith(_FORMULA_STARTS) or text.lstrip().startswith(_FORMULA_STARTS) else text
