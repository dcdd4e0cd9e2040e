"""One batch of live results as one transaction: the rows, each camera's figures and events, and the messages."""

import uuid
from dataclasses import asdict

from sqlalchemy import Connection

from oodflow.monitoring.events import FrameSample, Sighting
from oodflow.result_files import Row
from oodflow_service.history import results, schema
from oodflow_service.history.database import Database, read_value, write_value
from oodflow_service.history.gallery import Gallery, NewPicture
from oodflow_service.history.recorder import Answered, Batch
from oodflow_service.monitoring.cameras import Camera, Cameras
from oodflow_service.monitoring.drift_windows import DriftWindows
from oodflow_service.notify.messages import Message, result_data
from oodflow_service.notify.outbox import Outbox
from oodflow_service.settings import ServiceSettings

_LAST_BATCHES = "last batches"
_REMEMBERED_WRITERS = 64
_PICTURED_FRAMES = (1, 2, 3, 100, 1000, 10_000, 100_000)
"""Of each kind within a run of flags. So one long event cannot push all others out of the gallery."""


class BatchWriter:
    """For the recorder's thread alone."""

    def __init__(
        self, settings: ServiceSettings, database: Database, windows: DriftWindows, gallery: Gallery, outbox: Outbox
    ) -> None:
        self._settings = settings
        self._database = database
        self._windows = windows
        self._gallery = gallery
        self._outbox = outbox
        self._id = uuid.uuid4().hex
        self._last_samples: dict[int, FrameSample | None] = {}
        self._pictures: list[NewPicture] = []

    def write(self, batch: Batch) -> None:
        with self._database.writing() as connection:
            if self._is_new(connection, batch):
                self._pictures = []
                self._write(connection, batch)
        self._gallery.store_later(self._pictures)
        self._pictures = []

    def _is_new(self, connection: Connection, batch: Batch) -> bool:
        """A commit may succeed though its answer is lost. The batch then comes again, and must be passed over."""
        last_batches = read_value(connection, _LAST_BATCHES)
        if last_batches.pop(self._id, None) == batch.id:
            return False
        others = list(last_batches.items())[-_REMEMBERED_WRITERS:]
        write_value(connection, _LAST_BATCHES, dict([*others, (self._id, batch.id)]))
        return True

    def _write(self, connection: Connection, batch: Batch) -> None:
        appender = results.Appender(connection)
        cameras = Cameras(connection, self._settings, self._last_samples)
        messages: list[Message] = []
        for answered in batch.requests:
            camera = cameras.sender_of(answered)
            camera.saw_request(answered)
            messages += self._add_results(answered, appender, camera)
        appender.write()
        cameras.write()
        for camera in cameras.used:
            self._windows.append(connection, camera.id, camera.requests)
        self._gallery.insert(connection, self._pictures)
        self._outbox.put(connection, messages)
        if batch.gaps:
            connection.execute(schema.gaps.insert(), [asdict(gap) for gap in batch.gaps])

    def _add_results(self, answered: Answered, appender: results.Appender, camera: Camera) -> list[Message]:
        about: Row = {
            "scored_at": answered.scored_at,
            "detector": answered.opened.name,
            "version": answered.opened.version,
            "alpha": answered.alpha,
            "source": answered.source,
            "request_id": answered.request_id,
        }
        messages = camera.take_messages()
        for place, entry in enumerate(answered.entries):
            id = appender.add(about, entry.result)
            if entry.result["verdict"] == "ood" and self._outbox.wants("image.flagged"):
                messages.append(Message("image.flagged", result_data(answered, entry), answered.scored_at))
            camera.saw_frame(Sighting(entry.result, entry.sample), answered.scored_at)
            messages += camera.take_messages()
            run = camera.tracker.flags
            if entry.thumbnail and run and run.counts[run.latest] in _PICTURED_FRAMES:
                original = answered.originals.get(place, b"")
                self._pictures.append(NewPicture(id, camera.id, run.id, entry.thumbnail, original))
        return messages
