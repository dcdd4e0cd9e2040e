"""The table of live results: appending to it, and searching it."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json
from sqlalchemy import ColumnElement, Connection, Select, func, select

from oodflow import result_files
from oodflow.errors import InputError, NotFoundError
from oodflow.result_files import Row
from oodflow_service.history import paging, times
from oodflow_service.history.database import Database, read_value, write_value
from oodflow_service.history.schema import answers, gaps, pictures, results, sources

UNNAMED = "(unnamed)"
"""What requests without a source are called."""
TOTALS = "results"
"""The shared value with the count and the size of all results ever written."""

_ROW_OVERHEAD_BYTES = 330
"""The fixed columns, the index entries and the slack in pages."""
_LONGEST_KEY = 600
"""In characters. PostgreSQL refuses an index entry of over 2,704 bytes."""
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_LAST_CHARACTER = "\U0010ffff"
_EXPORT_PAGE = 1000
_MOST_GAPS = 100
_CSV_COLUMNS = [
    *("scored_at", "detector", "version", "source", "filename", "verdict", "kind", "p_value", "score", "alpha"),
    *("reason", "error", *result_files.BOX_COLUMNS, "time", "answer", "answer_kind", "request_id", "id"),
]


@dataclass(frozen=True)
class Search:
    """What to look for. In `filename`, `*` stands for any text. `since` is included, and `until` is not."""

    filename: str | None = None
    source: str | None = None
    verdict: str | None = None
    detector: str | None = None
    """`name`, or `name@3`."""
    since: float | None = None
    until: float | None = None


class Appender:
    """Numbers new results, and inserts them together. No number is used twice, even after all rows have expired."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        totals = read_value(connection, TOTALS)
        self._count: int = totals.get("count", 0)
        self._bytes: int = totals.get("bytes", 0)
        self._rows: list[Row] = []

    def add(self, about: Row, result: Row) -> int:
        """`about` has the columns that a request's results share. Returns the new row's id."""
        filename = storable(result["filename"])
        body = to_json(result)
        self._count += 1
        own = {"id": self._count, "filename": filename, "verdict": result["verdict"], "result": body.decode()}
        self._rows.append({**about, **own, "bytes_before": self._bytes})
        indexed = filename + about["detector"] + (about["source"] or "")
        self._bytes += _ROW_OVERHEAD_BYTES + len(body) + 2 * len(indexed.encode()) + len(about["request_id"])
        return self._count

    def write(self) -> None:
        if self._rows:
            self._connection.execute(results.insert(), self._rows)
            write_value(self._connection, TOTALS, {"count": self._count, "bytes": self._bytes})


def storable(text: str) -> str:
    """Text as both databases can hold it in an index. A result's own JSON keeps the name unchanged."""
    return _UNSTORABLE.sub("\ufffd", text[:_LONGEST_KEY])


def page(database: Database, search: Search, limit: int, cursor: str | None = None) -> tuple[list[Row], str | None]:
    """The newest rows that match, and the cursor of the next page."""
    with database.reading() as connection:
        query = _with_extras().where(*_conditions(search, connection.dialect.name))
        rows, following = paging.newest_first(connection, query, results.c.scored_at, results.c.id, limit, cursor)
    return [_row(each) for each in rows], following


def every(database: Database, search: Search, cursor: str | None = None) -> Iterator[Row]:
    """All rows that match. Each page is a query of its own, so a slow reader holds no connection."""
    while True:
        rows, cursor = page(database, search, _EXPORT_PAGE, cursor)
        yield from rows
        if cursor is None:
            return


def one(database: Database, id: int) -> Row:
    with database.reading() as connection:
        found = connection.execute(_with_extras().where(results.c.id == id)).first()
    if found is None:
        raise NotFoundError(f"the history has no result {id}: it may have expired")
    return _row(found)


def with_pictures(connection: Connection, *conditions: ColumnElement[bool], limit: int) -> list[tuple[Row, str, str]]:
    """The newest rows that have a picture, each with its source's name and its picture's file."""
    query = (
        select(results, sources.c.name, pictures.c.file)
        .join_from(pictures, results, results.c.id == pictures.c.result_id)
        .join(sources, sources.c.id == pictures.c.source_id)
    )
    found = connection.execute(query.where(*conditions).order_by(pictures.c.result_id.desc()).limit(limit))
    return [(_row(each), each.name, each.file) for each in found]


def gaps_between(connection: Connection, since: float | None, until: float | None) -> list[Row]:
    """The times whose results could not be written, the newest first."""
    query = select(gaps).order_by(gaps.c.started_at.desc()).limit(_MOST_GAPS)
    if since is not None:
        query = query.where(gaps.c.ended_at >= since)
    if until is not None:
        query = query.where(gaps.c.started_at < until)
    return [
        {"start": times.iso(each.started_at), "end": times.iso(each.ended_at), "results": each.results}
        for each in connection.execute(query)
    ]


def oldest(connection: Connection) -> str | None:
    found = connection.scalar(select(func.min(results.c.scored_at)))
    return None if found is None else times.iso(found)


def csv_lines(rows: Iterable[Row]) -> Iterator[str]:
    return result_files.csv_table(rows, _CSV_COLUMNS)


def split_detector(detector: str) -> tuple[str, int | None]:
    """The name and version in `name@3`. It need not exist any more, so the store is not asked."""
    name, has_version, version = detector.partition("@")
    if has_version and not re.fullmatch("[0-9]{1,9}", version):
        raise InputError(f"{detector[:80]!r} is no detector: give NAME, or NAME@VERSION")
    return storable(name), int(version) if has_version else None


def _with_extras() -> Select:
    return (
        select(results, pictures.c.file, answers.c.answer, answers.c.kind.label("answer_kind"))
        .outerjoin(pictures, pictures.c.result_id == results.c.id)
        .outerjoin(answers, answers.c.result_id == results.c.id)
    )


def _row(found: Any) -> Row:
    stored = found._asdict()
    about = {name: stored[name] for name in ("id", "detector", "version", "alpha", "source", "request_id")}
    extras = {name: stored[name] for name in ("answer", "answer_kind") if stored.get(name)}
    if stored["file"]:
        extras["picture"] = True
    return json.loads(found.result) | {"scored_at": times.iso(found.scored_at)} | about | extras


def _conditions(search: Search, dialect: str) -> list[ColumnElement[bool]]:
    conditions = []
    equal: list[tuple[ColumnElement[str], str | None]] = []
    indexed_by_name = False
    if search.filename:
        conditions += _name_conditions(storable(search.filename), dialect)
        indexed_by_name = not search.filename.startswith("*")
    if search.source:
        equal.append((results.c.source, None if search.source == UNNAMED else storable(search.source)))
    if search.detector:
        name, version = split_detector(search.detector)
        equal.append((results.c.detector, name))
        if version is not None:
            conditions.append(results.c.version == version)
    if search.verdict:
        equal.insert(len(equal) if search.verdict == "normal" else 0, (results.c.verdict, search.verdict))
    for rank, (column, value) in enumerate(equal):
        # SQLite has no statistics to choose an index by. So all columns but the most selective are hidden from it.
        hidden = dialect == "sqlite" and (indexed_by_name or rank > 0)
        conditions.append((column.concat("") if hidden else column) == value)
    if search.since is not None:
        conditions.append(results.c.scored_at >= search.since)
    if search.until is not None:
        conditions.append(results.c.scored_at < search.until)
    return conditions


def _name_conditions(pattern: str, dialect: str) -> list[ColumnElement[bool]]:
    name = results.c.filename
    if "*" not in pattern:
        return [name == pattern]
    if dialect == "sqlite":  # whose LIKE ignores case
        matches = name.bool_op("GLOB")(re.sub(r"[?\[]", r"[\g<0>]", pattern))
    else:
        matches = name.like(re.sub(r"[%_/]", r"/\g<0>", pattern).replace("*", "%"), escape="/")
    prefix = pattern.partition("*")[0]
    return [matches, name >= prefix, name < prefix + _LAST_CHARACTER] if prefix else [matches]
