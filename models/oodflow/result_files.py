"""Results as lines of JSON or CSV."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from typing import Any

from oodflow.results import SpaceResult, with_verdict

Row = dict[str, Any]
"""A `Result` in its JSON form."""

BOX_COLUMNS = ("box.x", "box.y", "box.width", "box.height")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def jsonl_lines(rows: Iterable[Row]) -> Iterator[str]:
    return (json.dumps(row, allow_nan=False) + "\n" for row in rows)


def csv_lines(rows: Iterable[Row], spaces: list[str], more_columns: Iterable[str] = ()) -> Iterator[str]:
    """A header, then a line for each result. The box is the first region's."""
    columns = ["filename", "ood", "p_value", "score"]
    columns += [f"{space}.{field}" for space in spaces for field in SpaceResult.model_fields]
    # New columns go last, since some readers count them.
    columns += ["error", *BOX_COLUMNS, "reason", "time", "verdict", "kind", "margin", *more_columns]
    return csv_table(rows, columns)


def csv_table(rows: Iterable[Row], columns: list[str]) -> Iterator[str]:
    """A header, then these columns of each result."""
    yield _csv_line(columns)
    for row in rows:
        cells = _cells(row)
        yield _csv_line([cells.get(column, "") for column in columns])


def _cells(row: Row) -> Row:
    cells = with_verdict(row)
    if "ood" in row:
        cells["ood"] = str(row["ood"]).lower()
    for space, figures in row.get("spaces", {}).items():
        cells |= {f"{space}.{field}": value for field, value in figures.items()}
    if row.get("regions"):
        cells |= dict(zip(BOX_COLUMNS, row["regions"][0]["box"], strict=True))
    return cells


def _csv_line(cells: list[Any]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(_inert(cell) if isinstance(cell, str) else cell for cell in cells)
    return line.getvalue()


def _inert(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    return "'" + text if text.startswith(_FORMULA_STARTS) or text.lstrip().startswith(_FORMULA_STARTS) else text
