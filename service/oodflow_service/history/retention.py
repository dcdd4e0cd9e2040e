"""Deleting the oldest part of the history: what is past its retention, or beyond the bound on its size."""

import time

from sqlalchemy import ColumnElement, Table, func, select, tuple_

from oodflow.inputs.limits import MEGABYTE
from oodflow_service.history import schema, times
from oodflow_service.history.database import Database, read_value
from oodflow_service.history.results import TOTALS
from oodflow_service.history.schema import results
from oodflow_service.settings import ServiceSettings

_ROWS_A_STEP = 2000
_STEP_PAUSE_SECONDS = 0.1
"""SQLite's lock is no queue, so a waiting writer needs a moment to get it."""
_DAY = 86400


def expire(database: Database, settings: ServiceSettings) -> None:
    now = times.now()
    cutoff = now - settings.history_days * _DAY
    _delete_in_steps(database, results, results.c.scored_at < cutoff)
    trimmed_until = _trim(database, settings.history_gb * 1024 * MEGABYTE)
    events = schema.events
    # An event holds a copy of a result, so it goes when its results do.
    until = max(cutoff, trimmed_until)
    _delete_in_steps(database, events, (events.c.started_at < until) & (events.c.ended_at < until) & ~events.c.open)

    with database.writing() as connection:
        answered = select(results.c.id).where(results.c.id == schema.answers.c.result_id).exists()
        connection.execute(schema.answers.delete().where(~answered))
        connection.execute(schema.gaps.delete().where(schema.gaps.c.ended_at < cutoff))
        changes = schema.changes
        connection.execute(changes.delete().where(changes.c.change == "started", changes.c.changed_at < cutoff))
        minutes = schema.minutes
        # Naming the sources lets the primary key find the old minutes.
        of_a_source = minutes.c.source_id.in_(select(schema.sources.c.id))
        connection.execute(minutes.delete().where(of_a_source, minutes.c.minute < int(max(cutoff, 0) // 60)))
        windows = schema.drift_windows
        idle = (
            select(windows.c.source_id, windows.c.version)
            .group_by(windows.c.source_id, windows.c.version)
            .having(func.max(windows.c.written_at) < now - settings.drift_hours * 3600)
        )
        connection.execute(windows.delete().where(tuple_(windows.c.source_id, windows.c.version).in_(idle)))


def _trim(database: Database, most_bytes: float) -> float:
    """Delete the oldest results until the rest fit. Returns the time of the last one that went, or 0."""
    until = 0.0
    while True:
        with database.writing() as connection:
            surplus = read_value(connection, TOTALS).get("bytes", 0) - most_bytes
            columns = select(results.c.id, results.c.scored_at, results.c.bytes_before)
            oldest = columns.order_by(results.c.id).limit(_ROWS_A_STEP).subquery()
            query = select(func.max(oldest.c.id), func.max(oldest.c.scored_at)).where(oldest.c.bytes_before < surplus)
            last_id, last_time = connection.execute(query).one()
            if last_id is None:
                return until
            connection.execute(results.delete().where(results.c.id <= last_id))
            until = last_time
        time.sleep(_STEP_PAUSE_SECONDS)


def _delete_in_steps(database: Database, table: Table, condition: ColumnElement[bool]) -> None:
    """Each step is short, so that new results are not kept waiting."""
    some = select(table.c.id).where(condition).limit(_ROWS_A_STEP)
    while True:
        with database.writing() as connection:
            deleted = connection.execute(table.delete().where(table.c.id.in_(some))).rowcount
        if deleted < _ROWS_A_STEP:
            return
        time.sleep(_STEP_PAUSE_SECONDS)
