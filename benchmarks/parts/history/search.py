"""Searches over HTTP, in a history of 20 cameras over 30 days. Its rows are made inside the database."""

import argparse
import json
import random
import statistics
import time
from collections.abc import Callable

import psutil
from sqlalchemy import Connection, text

from oodflow_service.history import schema, times
from oodflow_service.history.database import Database
from parts import servers
from support.processes import Server

_CAMERAS = 20
_SECONDS = 30 * 86400
_RESULTS_AN_EVENT = 200
_SHUFFLE = 7_368_787
"""A prime. Multiplying by it puts the names in an order that is not that of their times."""
_TIMES = 21
_REST_OF_A_RESULT = (
    '"p_value":0.6309476209516194,"score":0.5984768571188529,"spaces":{"pixel-ae":{"log_likelihood":390.17791945909767,'
    '"percentile":62.78666946327604,"z_score":0.4549258838038953}},"regions":[]}'
)


def run(arguments: argparse.Namespace, database_url: str | None) -> dict:
    rows = 100_000 if arguments.quick else 10_000_000
    with servers.cluster(arguments) as cluster:
        database = Database(database_url, str(cluster.store))
        with database.writing() as connection:
            _fill(connection, rows)
        with database.reading() as connection:
            size = _bytes(connection)
        database.close()
        cluster.redis()  # so that the front end starts no worker
        server = cluster.serve(env={"OODFLOW_DATABASE_URL": database_url or ""}).wait("/v1/changes")

        def name() -> str:
            return f"part-{random.randrange(rows)}"

        def day() -> str:
            return f"since={random.randrange(2, 30)}d"

        def hour() -> str:
            hours = random.randrange(2, 700)
            return f"since={hours}h&until={hours - 1}h"

        routes: dict[str, Callable[[], str]] = {
            "name": lambda: f"results?filename={name()}.png",
            "name and source": lambda: f"results?filename=part-{_SHUFFLE % rows}.png&source=camera-1",
            "start of a name": lambda: f"results?filename={name()}*",
            "part of a name, in one hour": lambda: f"results?filename=*7*&{hour()}",
            "a source's flags": lambda: f"results?source=camera-{random.randrange(_CAMERAS)}&verdict=ood&{day()}",
            "a source's events": lambda: f"events?detector=demo&source=camera-{random.randrange(_CAMERAS)}",
            "Monitor, 24 hours": lambda: "sources",
            "Monitor, 7 days": lambda: "sources?hours=168",
        }
        milliseconds = {label: _timed(server, route) for label, route in routes.items()}
    return {"rows": rows, "gigabytes": size / 2**30, "ms": milliseconds, "load_average": psutil.getloadavg()[0]}


def _timed(server: Server, route: Callable[[], str]) -> dict[str, float]:
    times_taken = []
    for _ in range(_TIMES):
        path = route()
        started = time.perf_counter()
        answer = server.http.get(f"/v1/{path}")
        times_taken.append(1000 * (time.perf_counter() - started))
        assert answer.json()[path.partition("?")[0]], f"{path} found nothing"
    return {"median": statistics.median(times_taken), "slowest": max(times_taken)}


def _fill(connection: Connection, rows: int) -> None:
    is_sqlite = connection.dialect.name == "sqlite"
    start = times.now() - _SECONDS

    def insert(table: str, count: int, **columns: object) -> None:
        """Each column is an SQL expression of the row's number, `n`."""
        if is_sqlite:
            numbers = f"WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT {count})"
        else:
            numbers = f"WITH numbers(n) AS (SELECT generate_series(0::bigint, {count - 1}))"
        values = ", ".join(map(str, columns.values()))
        statement = f"{numbers} INSERT INTO {table} ({', '.join(columns)}) SELECT {values} FROM numbers"
        connection.execute(text(statement.replace(":", r"\:")))

    if not is_sqlite:
        connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
        connection.exec_driver_sql("SET LOCAL maintenance_work_mem = '1GB'")
    for index in schema.results.indexes:
        index.drop(connection)
    name = f"'part-' || (n * {_SHUFFLE} % {rows}) || '.png'"
    verdict = "CASE WHEN n % 101 = 0 THEN 'ood' ELSE 'normal' END"
    insert(
        "results",
        rows,
        id="n + 1",
        scored_at=f"{start} + n * {_SECONDS / rows}",
        detector="'demo'",
        version=1,
        alpha=0.01,
        source=f"'camera-' || (n % {_CAMERAS})",
        request_id="'' || (1000000000000000 + n)",
        filename=name,
        verdict=verdict,
        result=f"""'{{"filename":"' || {name} || '","verdict":"' || {verdict} || '","ood":false,{_REST_OF_A_RESULT}'""",
        bytes_before=0,
    )
    for index in schema.results.indexes:
        index.create(connection)
    state = {"retired": "false", "silent": "false", "usual_pause": 3600, "images": 0, "images_at_drift_test": 0}
    about = {"detector": "'demo'", "name": "'camera-' || n", "version": 1}
    insert("sources", _CAMERAS, id="n + 1", last_seen=times.now(), **about, **state)
    camera = f"n % {_CAMERAS} + 1"
    minutes = _CAMERAS * _SECONDS // 60
    minute = f"{int(start // 60)} + n / {_CAMERAS}"
    insert("minutes", minutes, source_id=camera, minute=minute, images=rows // minutes + 1, flagged=0, errors=0)
    events = rows // _RESULTS_AN_EVENT
    when = f"{start} + n * {_SECONDS / events}"
    details = json.dumps({"frames": 3, "counts": {"flagged": 3}, "latest": "flagged"})
    event = {"version": 1, "kind": "'flagged'", "open": "false", "details": f"'{details}'"}
    insert("events", events, id="'e' || n", source_id=camera, started_at=when, ended_at=when, **event)
    if not is_sqlite:
        connection.exec_driver_sql("ANALYZE")  # as autovacuum would have done by now


def _bytes(connection: Connection) -> int:
    if connection.dialect.name == "sqlite":
        return connection.scalar(text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))
    return connection.scalar(text("SELECT pg_database_size(current_database())"))
