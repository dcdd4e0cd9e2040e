"""`oodflow history`."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import asdict
from datetime import datetime
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from oodflow.result_files import Row, jsonl_lines
from oodflow_cli import options
from oodflow_cli.terminal import note, printable, table, writing

if TYPE_CHECKING:
    from oodflow_service.history.results import Search

_TABLE_ROWS = 100
_PAGE_ROWS = 1000


class Format(StrEnum):
    table = "table"
    csv = "csv"
    jsonl = "jsonl"


class Verdict(StrEnum):
    normal = "normal"
    ood = "ood"
    error = "error"


def history(
    filename: Annotated[str | None, Option(metavar="NAME", help="The whole name. * stands for any text.")] = None,
    source: Annotated[str | None, Option(metavar="NAME", help="A camera's name.")] = None,
    verdict: Annotated[Verdict | None, Option(help="Only results with this verdict.")] = None,
    detector: Annotated[str | None, Option(metavar="NAME", help="NAME, or NAME@VERSION.")] = None,
    since: Annotated[
        str | None, Option(metavar="TIME", help="From this date or time on, local unless it says; or an age, as 12h.")
    ] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Before this time.")] = None,
    limit: Annotated[int | None, Option(min=1, help="The most results. [default: 100 in a table, else all]")] = None,
    format: Annotated[
        Format | None, Option(help="How to write the results. [default: by the suffix of --output, else table]")
    ] = None,
    output: Annotated[Path | None, Option(help="Write the results to this file.")] = None,
    url: Annotated[str | None, Option(help="Ask this server, and not the database.")] = None,
    api_key: options.ApiKeyOption = None,
    store: options.StoreOption = None,
    database_url: Annotated[
        str | None, Option(envvar="OODFLOW_DATABASE_URL", help="As given to serve. [default: the store's history]")
    ] = None,
) -> None:
    """Search the results that the service has given, the newest first."""
    from oodflow_service.history import results, times

    format = format or Format.__members__.get(output.suffix[1:].lower() if output else "", Format.table)
    search = results.Search(
        filename, source, verdict and verdict.value, detector, times.parse(since, None), times.parse(until, None)
    )
    if format == Format.table:
        limit = limit or _TABLE_ROWS
    found = _from_server(search, url, api_key) if url else _from_database(search, database_url, store)
    with writing(output) as file:
        rows = islice(found, limit)
        if format == Format.table:
            file.writelines(_table_lines(rows, filename))
        else:
            file.writelines(results.csv_lines(rows) if format == Format.csv else jsonl_lines(rows))
    if next(found, None):
        note(f"These are the newest {limit}. --limit shows more.")


def _from_database(search: "Search", database_url: str | None, store: str | None) -> Iterator[Row]:
    from oodflow.store import Store
    from oodflow_service.history import results
    from oodflow_service.history.database import Database

    with closing(Database(database_url, Store(store).url, create=False)) as database:
        with database.reading() as connection:
            _warn_of(results.gaps_between(connection, search.since, search.until))
        yield from results.every(database, search)


def _from_server(search: "Search", url: str, api_key: str | None) -> Iterator[Row]:
    from oodflow_cli.server import connected
    from oodflow_service.history import times

    filters: dict[str, Any] = asdict(search)
    filters |= {name: times.iso(filters[name]) for name in ("since", "until") if filters[name] is not None}
    with connected(url, api_key, patience=0) as client:
        page = client.history(**filters, limit=_PAGE_ROWS)
        _warn_of(page.gaps)
        while True:
            yield from (result.to_dict() for result in page)
            if page.next is None:
                return
            page = client.history(**filters, limit=_PAGE_ROWS, cursor=page.next)


def _warn_of(gaps: Iterable[Row]) -> None:
    for gap in gaps:
        note(f"A gap: {gap['results']} results from {_local(gap['start'])} to {_local(gap['end'])} were not recorded.")


def _table_lines(rows: Iterable[Row], filename: str | None) -> Iterator[str]:
    cells = [_cells(row) for row in rows]
    if cells:
        yield table([["time", "verdict", "score", "detector", "source", "file"], *cells]) + "\n"
    elif filename and "*" not in filename:
        note(f"Nothing matches. For names that contain it, use --filename '*{filename}*'.")
    else:
        note("Nothing matches.")


def _cells(row: Row) -> list[str]:
    score = f"{row['score']:.2f}" if "score" in row else ""
    file = ": ".join(filter(None, (row["filename"], row.get("kind"), row.get("error") or row.get("reason"))))
    detector = f"{row['detector']}@{row['version']}"
    return [_local(row["scored_at"]), row["verdict"], score, detector, printable(row["source"] or ""), printable(file)]


def _local(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S}"
