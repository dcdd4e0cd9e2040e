"""The receivers that the settings name, and the two kinds of message that do not come from the recorder."""

import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from oodflow.errors import NotFoundError
from oodflow.extras import import_extra
from oodflow.storage.files import Files
from oodflow_service import periodic
from oodflow_service.history.database import Database
from oodflow_service.history.recorder import Answered
from oodflow_service.jobs import views as job_views
from oodflow_service.notify.messages import Message, result_data
from oodflow_service.notify.outbox import OUTCOMES, Outbox
from oodflow_service.notify.sender import Sender
from oodflow_service.notify.webhooks import WebhookTransport
from oodflow_service.settings import ServiceSettings
from oodflow_worker.jobs.store import JobStore

if TYPE_CHECKING:
    from oodflow_service.notify.mqtt import MqttTransport

_LOOK_SECONDS = 1
_CLOSE_SECONDS = 2
_BULKY_IN_A_JOB = {"skipped_files": True, "summary": {"strangest": {"__all__": {"thumbnail"}}}}


class Notifier:
    """Does nothing unless the settings name a receiver."""

    def __init__(self, settings: ServiceSettings, database: Database, jobs: JobStore) -> None:
        self.outbox = Outbox(settings, database)
        self._settings = settings
        self._jobs = jobs
        self._files = Files(settings.store)
        self._senders = []
        self._mqtt: MqttTransport | None = None
        if settings.webhook_url:
            transport = WebhookTransport(str(settings.webhook_url), settings.webhook_key)
            self._senders.append(Sender(database, "webhook", transport))
        if settings.mqtt_url:
            mqtt = import_extra("oodflow_service.notify.mqtt", "mqtt").MqttTransport(settings.mqtt_url)
            self._senders.append(Sender(database, "mqtt", mqtt))
            self._mqtt = mqtt

    def start(self, stopping: threading.Event) -> None:
        if self._mqtt:
            self._mqtt.start()
        for sender in self._senders:
            sender.start()
        if self.outbox.wants("job.finished"):
            periodic.repeat("the events of jobs", self._announce_ended_jobs, _LOOK_SECONDS, stopping)

    def close(self) -> None:
        for sender in self._senders:
            sender.close(_CLOSE_SECONDS)
        if self._mqtt:
            self._mqtt.close()

    def publish_verdicts(self, answered: Answered) -> None:
        """They bypass the outbox: a line controller needs a verdict now, and a late one is of no use."""
        if not (self._mqtt and self._settings.mqtt_verdicts):
            return
        for entry in answered.entries:
            message = Message("image.scored", result_data(answered, entry), answered.scored_at)
            outcome = "delivered" if self._mqtt.publish(message.body) else "dropped"
            OUTCOMES["mqtt"].labels(message.type, outcome).inc()

    def await_end(self, job: str) -> None:
        """Leave a notice in the store, since submitting a job must work without the database."""
        if self.outbox.wants("job.finished"):
            self._files.write(f"notices/{job}", b"")

    def _announce_ended_jobs(self) -> None:
        for job in self._files.names("notices"):
            with suppress(NotFoundError):
                found = job_views.view(self._jobs, job, self._settings.retention_hours)
                if not found.finished:
                    continue
                data = found.model_dump(mode="json", exclude_none=True, exclude=_BULKY_IN_A_JOB)  # type: ignore[arg-type]
                self.outbox.put_once(Message("job.finished", data, found.finished.timestamp(), f"msg_job_{job}"))
            self._files.remove(f"notices/{job}")
