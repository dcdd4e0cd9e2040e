"""The history as the routes see it: its parts, and the threads that keep it."""

import logging
import threading

from oodflow.store import Opened, Store
from oodflow_service import periodic
from oodflow_service.history import retention
from oodflow_service.history.changes import ChangeLog
from oodflow_service.history.database import Database
from oodflow_service.history.gallery import Gallery
from oodflow_service.history.recorder import Answered, Recorder
from oodflow_service.history.writer import BatchWriter
from oodflow_service.monitoring.alarms import Alarms
from oodflow_service.monitoring.drift_windows import DriftWindows
from oodflow_service.notify.notifier import Notifier
from oodflow_service.settings import ServiceSettings
from oodflow_worker import logs
from oodflow_worker.jobs.store import JobStore
from oodflow_worker.messages import Entry, Upload

_ALARM_SECONDS = 2
_STORE_SECONDS = 3
_EXPIRE_SECONDS = 60
_CLOSE_SECONDS = 3

log = logging.getLogger(__name__)


class History:
    def __init__(self, settings: ServiceSettings, store: Store, jobs: JobStore) -> None:
        self._settings = settings
        self._stopping = threading.Event()
        self.database = Database(settings.database_url, settings.store)
        self.notifier = Notifier(settings, self.database, jobs)
        outbox = self.notifier.outbox
        self.gallery = Gallery(settings, self.database)
        self.drift = DriftWindows(settings, self.database, store)
        self.changes = ChangeLog(store, self.database, outbox)
        writer = BatchWriter(settings, self.database, self.drift, self.gallery, outbox)
        self.recorder = Recorder(writer.write, settings.max_unwritten_results)
        self.alarms = Alarms(self.database, self.drift, self.recorder, outbox)

    def start(self) -> None:
        """All in the background, since neither a frozen store nor an absent database may hold up the start."""
        self.recorder.start()
        self.gallery.start()
        self.notifier.start(self._stopping)
        threading.Thread(target=self._say_where, daemon=True).start()
        periodic.repeat("the log of versions", self.log_changes, _STORE_SECONDS, self._stopping)
        periodic.repeat("alarms", self.alarms.check, _ALARM_SECONDS, self._stopping)
        periodic.repeat("the history's clean-up", self.expire, _EXPIRE_SECONDS, self._stopping)

    def close(self) -> None:
        self.recorder.close(_CLOSE_SECONDS)
        self.gallery.flush(_CLOSE_SECONDS)
        self.notifier.close()
        self._stopping.set()
        self.database.close()

    def record(
        self, opened: Opened, alpha: float, source: str | None, images: list[Upload], entries: list[Entry]
    ) -> None:
        """Take a live request's results. This runs on the event loop, so it only queues."""
        answered = Answered(opened, alpha, source or None, logs.request_id.get(), [*map(_without_heatmap, entries)])
        for place, (image, entry) in enumerate(zip(images, entries, strict=True)):
            if entry.thumbnail and not image.page and len(image.data) <= self.gallery.most_bytes:
                answered.originals[place] = image.data
        self.recorder.add(answered)
        self.notifier.publish_verdicts(answered)

    def current(self) -> Database:
        """The database, once it holds what this front end has answered so far, unless it is failing."""
        self.recorder.flush()
        return self.database

    def expire(self) -> None:
        retention.expire(self.database, self._settings)
        self.notifier.outbox.expire()
        self.gallery.remove_orphans()

    def log_changes(self) -> None:
        self.changes.look()
        if self.changes.has_news:
            self.recorder.flush()  # or a deleted detector's last results would bring its sources back
        self.changes.write()

    def _say_where(self) -> None:
        log.info("the history is in %s", self.database.name)


def _without_heatmap(entry: Entry) -> Entry:
    if "heatmap" not in entry.result:
        return entry
    result = {field: value for field, value in entry.result.items() if field != "heatmap"}
    return entry.model_copy(update={"result": result})
