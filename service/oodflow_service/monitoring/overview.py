"""What Monitor shows: every source's state and recent counts. It never reads the table of results."""

from collections import defaultdict
from typing import Any, Literal, get_args

from sqlalchemy import Connection, func, literal_column, select

from oodflow.monitoring.drift import LEAST_COUNT
from oodflow.result_files import Row
from oodflow_service.history import changes, results, times
from oodflow_service.history.schema import events, minutes, pictures, sources
from oodflow_service.monitoring import event_log
from oodflow_service.monitoring.cameras import silent_after
from oodflow_service.monitoring.event_log import StoredEvent

SourceState = Literal["silent", "unreadable", "black", "frozen", "flagged", "drift", "starting", "steady"]
"""In the order of their urgency."""

_BINS = 60
_MOST_SOURCES = 500
_SHOWN_EVENTS = 3
_SHOWN_PICTURES = 48
_SHOWN_CHANGES = 200


def overview(connection: Connection, hours: int) -> Row:
    """The sources that are not retired, with trouble first, and their counts over the last `hours`."""
    now = times.now()
    bin_minutes = hours * 60 // _BINS
    first_bin = int(now // 60) // bin_minutes - _BINS + 1
    start = 60.0 * bin_minutes * first_bin
    columns = [column for column in sources.columns if column.name != "tracker"]
    active = select(*columns).where(~sources.c.retired).order_by(sources.c.last_seen.desc()).limit(_MOST_SOURCES)
    rows = connection.execute(active).all()
    counts = _counts(connection, [row.id for row in rows], bin_minutes, first_bin)
    shown = _pictures(connection)
    opened = defaultdict(list)
    for event in event_log.open_events(connection):
        opened[event.source_id].append(event)
    found = [
        {
            "id": row.id,
            "detector": row.detector,
            "version": row.version,
            "name": row.name,
            "state": _state(row, opened[row.id], now),
            "last_seen": times.iso(row.last_seen),
            "drift": row.drift,
            "counts": counts[row.id],
            "events": _latest_events(connection, row, opened[row.id]),
            "pictures": shown[row.id][:_SHOWN_PICTURES],
        }
        for row in rows
    ]
    found.sort(key=lambda each: (get_args(SourceState).index(each["state"]), each["detector"], each["name"]))
    return {
        "now": times.iso(now),
        "start": times.iso(start),
        "bins": _BINS,
        "bin_minutes": bin_minutes,
        "sources": found,
        "changes": changes.page(connection, None, start, _SHOWN_CHANGES)[0],
        "gaps": results.gaps_between(connection, start, None),
    }


def _state(row: Any, opened: list[StoredEvent], now: float) -> SourceState:
    kinds = {event.details.get("latest", event.kind) for event in opened}
    if row.silent or now - row.last_seen > silent_after(row.usual_pause):
        kinds.add("silent")
    kinds.add("steady" if row.drift and row.drift["count"] >= LEAST_COUNT else "starting")
    state: SourceState = next(each for each in get_args(SourceState) if each in kinds)
    return state


def _counts(connection: Connection, ids: list[int], bin_minutes: int, first_bin: int) -> dict[int, list[Row]]:
    # A literal, since PostgreSQL cannot group by an expression with a parameter.
    bin = minutes.c.minute.op("/")(literal_column(str(bin_minutes)))
    query = (
        select(minutes.c.source_id, bin, *(func.sum(minutes.c[name]) for name in ("images", "flagged", "errors")))
        .where(minutes.c.source_id.in_(ids), minutes.c.minute >= first_bin * bin_minutes)
        .group_by(minutes.c.source_id, bin)
        .order_by(bin)
    )
    counts = defaultdict(list)
    for source_id, number, images, flagged, errors in connection.execute(query):
        counts[source_id].append({"bin": number - first_bin, "images": images, "flagged": flagged, "errors": errors})
    return counts


def _pictures(connection: Connection) -> dict[int, list[int]]:
    shown = defaultdict(list)
    query = select(pictures.c.source_id, pictures.c.result_id).order_by(pictures.c.result_id.desc())
    for source_id, result_id in connection.execute(query):
        shown[source_id].append(result_id)
    return shown


def _latest_events(connection: Connection, row: Any, opened: list[StoredEvent]) -> list[Row]:
    """The open ones, however old, and then the last few others."""
    query = select(events).where(events.c.source_id == row.id).order_by(events.c.started_at.desc())
    latest = map(StoredEvent.of_row, connection.execute(query.limit(_SHOWN_EVENTS + len(opened))))
    ended = [event for event in latest if not event.open][:_SHOWN_EVENTS]
    return [event.to_dict(row.detector, row.name) for event in (*opened, *ended)]
