"""What no single frame shows: that a source has drifted, has stopped drifting, or has fallen silent."""

from typing import Any

from sqlalchemy import select

from oodflow.errors import DamagedError, NotFoundError
from oodflow.monitoring.drift import Drift
from oodflow_service.history import times
from oodflow_service.history.database import Database
from oodflow_service.history.recorder import Recorder
from oodflow_service.history.schema import sources
from oodflow_service.monitoring.cameras import Camera, silent_after
from oodflow_service.monitoring.drift_windows import DriftWindows
from oodflow_service.monitoring.event_log import StoredEvent, open_events
from oodflow_service.notify.outbox import Outbox

_CALM_SECONDS = 60
"""Drift has ended only once it has been absent this long, so that an alarm does not flap."""
_BEHIND_SECONDS = 5
_WATCHED = ("id", "detector", "version", "last_seen", "usual_pause", "images", "images_at_drift_test")


class Alarms:
    """Every front end checks. Each decision is made under the write lock, so only one of them announces it."""

    def __init__(self, database: Database, windows: DriftWindows, recorder: Recorder, outbox: Outbox) -> None:
        self._database = database
        self._windows = windows
        self._recorder = recorder
        self._outbox = outbox
        self._listening_since: float | None = None

    def check(self) -> None:
        now = times.now()
        # A source is not to blame for the time in which the service or its database was away.
        listening_since = self._listening_since or now
        self._listening_since = None
        if self._recorder.delay_seconds > _BEHIND_SECONDS:
            return
        query = select(*sources.c[_WATCHED]).where(~sources.c.retired, ~sources.c.silent)
        with self._database.reading() as connection:
            watched = connection.execute(query).all()
        self._listening_since = listening_since
        for source in watched:
            if source.images > source.images_at_drift_test:
                self._check_drift(source, now)
            if now - max(source.last_seen, listening_since) > silent_after(source.usual_pause):
                self._declare_silent(source, now)

    def _declare_silent(self, source: Any, now: float) -> None:
        unchanged = (sources.c.last_seen == source.last_seen) & ~sources.c.silent & ~sources.c.retired
        with self._database.writing() as connection:
            row = connection.execute(select(sources).where(sources.c.id == source.id, unchanged)).first()
            if row:
                camera = Camera(connection, row)
                camera.fall_silent(now)
                self._outbox.put(connection, camera.take_messages())

    def _check_drift(self, source: Any, now: float) -> None:
        try:
            found = self._windows.assess(source.id, source.detector, source.version)
        except (NotFoundError, DamagedError):
            return
        own = sources.c.id == source.id
        untested = (sources.c.images_at_drift_test < source.images) & ~sources.c.silent & ~sources.c.retired
        with self._database.writing() as connection:
            row = connection.execute(select(sources).where(own, untested)).first()
            if row is None:
                return
            tested = {"drift": found.model_dump(), "images_at_drift_test": source.images}
            connection.execute(sources.update().where(own), tested)
            camera = Camera(connection, row)
            alarm = next((each for each in open_events(connection, source.id) if each.kind == "drift"), None)
            if alarm is None and found.drift:
                camera.announce(StoredEvent(source.id, source.version, "drift", now, now, _details(found)), now)
            elif alarm and found.drift:
                alarm.ended_at = now
                alarm.details = _details(found)
                alarm.save(connection)
            elif alarm and now - alarm.ended_at > _CALM_SECONDS:
                alarm.open = False
                camera.announce(alarm, now)
            self._outbox.put(connection, camera.take_messages())


def _details(found: Drift) -> dict[str, Any]:
    return {"drift": found.model_dump()}
