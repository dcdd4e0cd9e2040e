"""The table of events: a camera's runs of bad frames, its silences and its drift alarms."""

import uuid
from dataclasses import dataclass, field
from typing import Any, Self

from sqlalchemy import Connection, Select, select

from oodflow.monitoring.events import Event
from oodflow.result_files import Row
from oodflow_service.history import paging, times
from oodflow_service.history.results import split_detector, storable
from oodflow_service.history.schema import events, pictures, sources
from oodflow_service.notify.messages import Message, brief


@dataclass
class StoredEvent:
    """A row of the table. While it is open, `ended_at` is when its cause was last seen."""

    source_id: int
    version: int
    kind: str
    started_at: float
    ended_at: float
    details: dict[str, Any] = field(default_factory=dict)
    open: bool = True
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of_frames(cls, event: Event, source_id: int, version: int) -> Self:
        details = {
            "frames": event.frames,
            "counts": dict(event.counts),
            "latest": event.latest,
            "worst": brief(event.worst.row),
        }
        return cls(source_id, version, event.kind, event.start, event.end, details, event.open, event.id)

    @classmethod
    def of_row(cls, row: Any) -> Self:
        return cls(**{column.name: getattr(row, column.name) for column in events.columns})

    def save(self, connection: Connection) -> None:
        """An event keeps the version under which it opened."""
        changing = {"kind": self.kind, "open": self.open, "ended_at": self.ended_at, "details": self.details}
        if not connection.execute(events.update().where(events.c.id == self.id), changing).rowcount:
            connection.execute(events.insert(), vars(self))

    def to_dict(self, detector: str, source: str) -> Row:
        about = {"id": self.id, "detector": detector, "version": self.version, "source": source, "kind": self.kind}
        when = {"open": self.open, "start": times.iso(self.started_at), "end": times.iso(self.ended_at)}
        return about | when | self.details

    def message(self, detector: str, source: str, time: float) -> Message:
        """That it has opened, or that it has ended."""
        moment = "started" if self.open else "ended"
        if self.kind != "drift":
            return Message(f"event.{moment}", self.to_dict(detector, source), time)
        about = {"id": self.id, "detector": detector, "version": self.version, "source": source}
        report = self.details["drift"] | {"drift": self.open}
        return Message(f"drift.{moment}", about | report, time)


def open_events(connection: Connection, source_id: int | None = None) -> list[StoredEvent]:
    query = select(events).where(events.c.open == True)  # noqa: E712 - SQLite uses the index only for a comparison
    found = [StoredEvent.of_row(row) for row in connection.execute(query)]
    return [each for each in found if source_id in (None, each.source_id)]


def page(
    connection: Connection,
    detector: str | None,
    source: str | None,
    since: float | None,
    until: float | None,
    limit: int,
    cursor: str | None,
) -> tuple[list[Row], str | None]:
    """The events that overlap the time, by their start, the newest first."""
    query = with_sources()
    if detector:
        name, version = split_detector(detector)
        query = query.where(sources.c.detector == name)
        if version is not None:
            query = query.where(events.c.version == version)
    if source:
        query = query.where(sources.c.name == storable(source))
    if since is not None:
        query = query.where(events.c.open | (events.c.ended_at >= since))
    if until is not None:
        query = query.where(events.c.started_at < until)
    found, following = paging.newest_first(connection, query, events.c.started_at, events.c.id, limit, cursor)
    rows: dict[str, Row] = {each.id: as_dict(each) | {"pictures": []} for each in found}
    shown = select(pictures.c.event_id, pictures.c.result_id).where(pictures.c.event_id.in_(rows))
    for event_id, result_id in connection.execute(shown.order_by(pictures.c.result_id)):
        rows[event_id]["pictures"].append(result_id)
    return list(rows.values()), following


def with_sources() -> Select:
    return select(events, sources.c.detector, sources.c.name).join(sources, sources.c.id == events.c.source_id)


def as_dict(row: Any) -> Row:
    """Of a row of `with_sources`."""
    return StoredEvent.of_row(row).to_dict(row.detector, row.name)
