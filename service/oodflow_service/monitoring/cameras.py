"""Each source's state in the database: when it was seen, its counts by the minute, and its events.

Everything here runs inside a writing transaction, so several front ends can follow one camera.
"""

from collections import Counter, defaultdict
from typing import Any

from sqlalchemy import Connection, func, select

from oodflow.errors import NotFoundError
from oodflow.monitoring.events import EventTracker, FrameSample, Sighting
from oodflow_service.history import times
from oodflow_service.history.recorder import Answered
from oodflow_service.history.results import UNNAMED, storable
from oodflow_service.history.schema import minutes, sources
from oodflow_service.monitoring.event_log import StoredEvent, open_events
from oodflow_service.notify.messages import Message
from oodflow_service.settings import ServiceSettings

OVERFLOW = "(other)"
"""What the sources beyond `max_sources` are called."""
LEAST_SILENCE_SECONDS = 30

_LONGEST_USUAL_PAUSE = 3600
_HALF_LIFE_PAUSES = 5
_LEAST_HALF_LIFE_SECONDS = 300
_REMEMBERED_SAMPLES = 4096


def silent_after(usual_pause: float) -> float:
    """The seconds without an image after which a source counts as silent."""
    return max(LEAST_SILENCE_SECONDS, 2 * usual_pause)


class Camera:
    """One source during one transaction."""

    def __init__(self, connection: Connection, row: Any) -> None:
        self.id: int = row.id
        self.requests: list[Answered] = []
        self.tracker = EventTracker()
        if row.tracker:
            self.tracker.restore(row.tracker)
        self._connection = connection
        self._row = row
        self._version: int = row.version
        self._last_seen: float = row.last_seen
        self._usual_pause: float = row.usual_pause
        self._minutes: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._messages: list[Message] = []

    def saw_request(self, answered: Answered) -> None:
        pause = max(0, answered.scored_at - self._last_seen)
        if self._row.silent and not self.requests:
            self._end_silence(answered.scored_at)
        # The longest pause of late, fading. So bursts are steady, and one outage is soon forgotten.
        half_life = max(_LEAST_HALF_LIFE_SECONDS, _HALF_LIFE_PAUSES * self._usual_pause)
        faded = self._usual_pause * 0.5 ** (pause / half_life)
        self._usual_pause = min(_LONGEST_USUAL_PAUSE, max(pause, faded))
        self._last_seen = max(self._last_seen, answered.scored_at)
        self._version = answered.opened.version
        self.requests.append(answered)

    def saw_frame(self, seen: Sighting, time: float) -> None:
        self._minutes[int(time // 60)][seen.row["verdict"]] += 1
        for event in self.tracker.add(seen, time):
            self.announce(StoredEvent.of_frames(event, self.id, self._version), time)

    def fall_silent(self, time: float) -> None:
        """End its events, drift too, and open one for the silence."""
        self._end_events(time)
        self.announce(StoredEvent(self.id, self._version, "silent", self._last_seen, time), time)
        self._update({"silent": True, "tracker": self.tracker.state()})

    def retire(self) -> None:
        self._end_events(times.now())
        self._update({"retired": True, "silent": False, "tracker": None})

    def announce(self, event: StoredEvent, time: float) -> None:
        """Store an event that has opened or ended, and make its message."""
        event.save(self._connection)
        self._messages.append(event.message(self._row.detector, self._row.name, time))

    def take_messages(self) -> list[Message]:
        messages = self._messages
        self._messages = []
        return messages

    def write(self) -> None:
        """Store what the frames have changed."""
        for event in self.tracker.open:
            StoredEvent.of_frames(event, self.id, self._version).save(self._connection)
        for minute, verdicts in self._minutes.items():
            self._add_to_minute(minute, verdicts)
        self._update(
            {
                "version": self._version,
                "retired": False,
                "silent": False,
                "last_seen": self._last_seen,
                "usual_pause": 0 if self._row.retired else self._usual_pause,
                "images": self._row.images + sum(each.total() for each in self._minutes.values()),
                "tracker": self.tracker.state(),
            }
        )

    def _end_silence(self, time: float) -> None:
        for event in open_events(self._connection, self.id):
            if event.kind == "silent":
                event.open = False
                event.ended_at = max(time, event.started_at)
                self.announce(event, time)

    def _end_events(self, time: float) -> None:
        self.tracker.close()
        for event in open_events(self._connection, self.id):
            event.open = False
            if event.kind == "silent":
                event.ended_at = time
            self.announce(event, time)

    def _add_to_minute(self, minute: int, verdicts: Counter[str]) -> None:
        counts = {"images": verdicts.total(), "flagged": verdicts["ood"], "errors": verdicts["error"]}
        sums = {name: minutes.c[name] + count for name, count in counts.items()}
        own = (minutes.c.source_id == self.id) & (minutes.c.minute == minute)
        if not self._connection.execute(minutes.update().where(own).values(sums)).rowcount:
            self._connection.execute(minutes.insert(), {"source_id": self.id, "minute": minute, **counts})

    def _update(self, values: dict[str, Any]) -> None:
        self._connection.execute(sources.update().where(sources.c.id == self.id), values)


class Cameras:
    """The sources of one batch of results."""

    def __init__(
        self, connection: Connection, settings: ServiceSettings, last_samples: dict[int, FrameSample | None]
    ) -> None:
        """`last_samples` lasts from batch to batch. It holds pixels, so it stays out of the database."""
        self._connection = connection
        self._settings = settings
        self._last_samples = last_samples
        self._by_name: dict[tuple[str, str], Camera] = {}

    @property
    def used(self) -> list[Camera]:
        return list(dict.fromkeys(self._by_name.values()))

    def sender_of(self, answered: Answered) -> Camera:
        return self._camera(answered, answered.source or UNNAMED)

    def write(self) -> None:
        for camera in self.used:
            camera.write()
            self._last_samples.pop(camera.id, None)
            self._last_samples[camera.id] = camera.tracker.last_sample
        while len(self._last_samples) > _REMEMBERED_SAMPLES:
            del self._last_samples[next(iter(self._last_samples))]

    def _camera(self, answered: Answered, name: str) -> Camera:
        key = (answered.opened.name, name)
        if key not in self._by_name:
            self._by_name[key] = self._load(answered, storable(name))
        return self._by_name[key]

    def _load(self, answered: Answered, name: str) -> Camera:
        query = select(sources).where(sources.c.detector == answered.opened.name, sources.c.name == name)
        row = self._connection.execute(query).first()
        if row is None:
            if name != OVERFLOW and self._active(answered) >= self._settings.max_sources:
                return self._camera(answered, OVERFLOW)
            self._insert(answered, name)
            row = self._connection.execute(query).one()
        camera = Camera(self._connection, row)
        camera.tracker.last_sample = self._last_samples.get(camera.id)
        return camera

    def _active(self, answered: Answered) -> int:
        """How many of the detector's sources have sent lately. Long dead ones must not keep a new one out."""
        lately = sources.c.last_seen > answered.scored_at - self._settings.drift_hours * 3600
        query = select(func.count()).where(sources.c.detector == answered.opened.name, ~sources.c.retired, lately)
        return self._connection.execute(query).scalar_one()

    def _insert(self, answered: Answered, name: str) -> None:
        about = {"detector": answered.opened.name, "name": name, "version": answered.opened.version}
        state = {"retired": False, "silent": False, "last_seen": answered.scored_at, "usual_pause": 0}
        self._connection.execute(sources.insert(), about | state | {"images": 0, "images_at_drift_test": 0})


def retire(connection: Connection, source_id: int) -> list[Message]:
    """Take a source off Monitor until it sends again. Its results and events stay."""
    row = connection.execute(select(sources).where(sources.c.id == source_id)).first()
    if row is None:
        raise NotFoundError(f"no source has the id {source_id}")
    camera = Camera(connection, row)
    camera.retire()
    return camera.take_messages()


def retire_all(connection: Connection, detector: str) -> list[Message]:
    ids = connection.scalars(select(sources.c.id).where(sources.c.detector == detector, ~sources.c.retired)).all()
    return [message for id in ids for message in retire(connection, id)]
