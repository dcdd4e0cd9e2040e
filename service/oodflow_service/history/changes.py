"""Each version that was made, taught, promoted or deleted, and each start of a front end.

Commands change the store without asking a front end. So changes are found by comparing the store with the last look.
"""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, or_, select

from oodflow.errors import OodflowError
from oodflow.result_files import Row
from oodflow.storage.names import DEMO
from oodflow.store import Store
from oodflow_service.history import paging, times
from oodflow_service.history.database import Database, read_value, write_value
from oodflow_service.history.results import split_detector
from oodflow_service.history.schema import changes
from oodflow_service.monitoring import cameras
from oodflow_service.notify.outbox import Outbox

_LAST_LOOK = "store"
_MOST_WAITING_LOOKS = 1000

_Detectors = dict[str, dict[str, Any]]
"""Each name's `versions`, and its `current` one."""


@dataclass(frozen=True)
class _Look:
    time: float
    detectors: _Detectors


class ChangeLog:
    def __init__(self, store: Store, database: Database, outbox: Outbox) -> None:
        self._store = store
        self._database = database
        self._outbox = outbox
        self._looks: deque[_Look] = deque(maxlen=_MOST_WAITING_LOOKS)
        self._last: _Look | None = None
        self._unwritten_start: float | None = times.now()
        self._looking = threading.Lock()
        self._writing = threading.Lock()

    @property
    def has_news(self) -> bool:
        return bool(self._looks)

    def look(self) -> None:
        """Note what the store holds now. It does not wait for the database, so a route may call it."""
        with self._looking, suppress(OodflowError, OSError):
            names = [name for name in self._store.names() if name != DEMO]
            time = times.now()
            found = {
                name: {"versions": self._store.versions(name), "current": self._store.current(name)} for name in names
            }
            if self._last is None or found != self._last.detectors:
                self._last = _Look(time, found)
                self._looks.append(self._last)

    def write(self) -> None:
        """Write what has been noted, unless another thread is stuck on that."""
        if not self._writing.acquire(timeout=5):
            return
        try:
            if self._unwritten_start:
                with self._database.writing() as connection:
                    connection.execute(changes.insert(), {"changed_at": self._unwritten_start, "change": "started"})
                self._unwritten_start = None
            while self._looks:
                self._write_look(self._looks[0])
                self._looks.popleft()
        finally:
            self._writing.release()

    def _write_look(self, look: _Look) -> None:
        # The manifests are read first, since a slow store must not be waited for under the write lock.
        with self._database.reading() as connection:
            before = read_value(connection, _LAST_LOOK)
        if before.get("time", 0) > look.time:  # another front end has looked since
            return
        rows = list(self._differences(before.get("detectors", {}), look))
        with self._database.writing() as connection:
            overtaken = read_value(connection, _LAST_LOOK) != before
            if not overtaken:
                write_value(connection, _LAST_LOOK, {"time": look.time, "detectors": look.detectors})
                if rows:
                    connection.execute(changes.insert(), rows)
                for name in before.get("detectors", {}).keys() - look.detectors.keys():
                    self._outbox.put(connection, cameras.retire_all(connection, name))
        if overtaken:
            self._write_look(look)

    def _differences(self, before: _Detectors, look: _Look) -> Iterator[Row]:
        nothing: dict[str, Any] = {"versions": [], "current": None}
        for name in sorted(before.keys() | look.detectors.keys()):
            old = before.get(name, nothing)
            new = look.detectors.get(name, nothing)
            found = [(*self._origin(name, each, look), each) for each in new["versions"] if each not in old["versions"]]
            if old["current"] and new["current"] not in (None, old["current"]):
                found.append(("promoted", look.time, new["current"]))
            found += [("deleted", look.time, each) for each in old["versions"] if each not in new["versions"]]
            for change, time, version in found:
                yield {"changed_at": time, "change": change, "detector": name, "version": version}

    def _origin(self, name: str, version: int, look: _Look) -> tuple[str, float]:
        """Whether a version was made or taught, and when."""
        try:
            manifest = self._store.open(f"{name}@{version}").record.manifest
        except OodflowError:  # deleted or damaged since
            return "made", look.time
        created = min(look.time, round(manifest.created.timestamp(), 3))
        if not manifest.lessons:
            return "made", created
        taught = min(look.time, round(manifest.lessons[-1].taught.timestamp(), 3))
        # A calibration inherits the lessons, long after the last of them.
        return ("taught", max(created, taught)) if created - taught < 60 else ("made", created)


def page(
    connection: Connection, detector: str | None, since: float | None, limit: int, cursor: str | None = None
) -> tuple[list[Row], str | None]:
    query = select(changes)
    if detector:
        name, _ = split_detector(detector)
        query = query.where(or_(changes.c.detector == name, changes.c.detector.is_(None)))
    if since is not None:
        query = query.where(changes.c.changed_at >= since)
    found, following = paging.newest_first(connection, query, changes.c.changed_at, changes.c.id, limit, cursor)
    rows = [
        {"time": times.iso(each.changed_at), "change": each.change, "detector": each.detector, "version": each.version}
        for each in found
    ]
    return rows, following
