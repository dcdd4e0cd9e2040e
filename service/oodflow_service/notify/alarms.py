"""Noticing what the operator wants a webhook for: a flagged image, drift, and the end of a job."""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from oodflow.errors import NotFoundError, OodflowError
from oodflow.storage.files import Files
from oodflow_service.jobs import views as job_views
from oodflow_service.monitoring.ring_buffers import Rings
from oodflow_service.monitoring.traffic import Traffic
from oodflow_service.notify.webhooks import Event, Outbox
from oodflow_service.settings import ServiceSettings
from oodflow_worker import logs
from oodflow_worker.jobs.store import JobStore
from oodflow_worker.messages import Entry

_LOOK_SECONDS, _FLUSH_SECONDS = 1, 2
_PAUSES_A_LOOK = 20
"""So that the tests for drift of many cameras take little from the requests."""
_CALM_SECONDS = 60
"""Drift has ended only once it has been absent this long, so that an alarm does not flap."""
_BULKY = ("heatmap", "reasons")

log = logging.getLogger(__name__)


class Alarms:
    """Does nothing unless the settings name a receiver."""

    def __init__(self, settings: ServiceSettings, traffic: Traffic, rings: Rings, jobs: JobStore) -> None:
        self._settings, self._traffic, self._rings, self._jobs = settings, traffic, rings, jobs
        self._wanted = settings.wanted_events
        self._outbox = Outbox(str(settings.webhook_url), settings.webhook_key, settings.webhook_queue_size)
        self._files = Files(settings.store)
        self._busy, self._queued_jobs = set[tuple[str, int]](), set[str]()

    def start(self) -> None:
        if self._wanted:
            self._outbox.start()
            threading.Thread(target=self._keep_looking, daemon=True).start()

    def close(self) -> None:
        self._outbox.flush(_FLUSH_SECONDS)

    def saw(self, name: str, version: int, alpha: float, source: str | None, entries: list[Entry]) -> None:
        """Live images. This runs on the event loop, so it only queues."""
        if "drift" in self._wanted:
            self._busy.add((name, version))
        for entry in entries if "flagged" in self._wanted else ():
            if entry.result.get("ood"):
                result = {field: value for field, value in entry.result.items() if field not in _BULKY}
                data = {"detector": name, "version": version, "alpha": alpha, "source": source, "result": result}
                self._outbox.put(
                    _event("image.flagged", data | {"request_id": logs.request_id.get()}), one_of_many=True
                )

    def await_end(self, job: str) -> None:
        """The notice lies in the store until it is delivered, so a restart does not lose it."""
        if "job" in self._wanted:
            self._files.write(f"notices/{job}", b"")

    def _keep_looking(self) -> None:
        limited_log, last_busy = logs.RateLimitedLog(log), set[tuple[str, int]]()
        while True:
            started, (busy, self._busy) = time.monotonic(), (self._busy, set())
            # Each is looked at twice, since an image reaches its window a moment after it is seen here.
            looks: list[Callable[[], None]] = [partial(self._look_for_drift, *each) for each in busy | last_busy]
            for look in [*looks, self._look_at_jobs] if "job" in self._wanted else looks:
                try:
                    look()
                except (OodflowError, OSError) as error:
                    limited_log.warning(f"some webhook events must wait: {error}")
            last_busy = busy
            time.sleep(max(_LOOK_SECONDS, _PAUSES_A_LOOK * (time.monotonic() - started)))

    def _look_for_drift(self, name: str, version: int) -> None:
        """A source's ring holds when it last drifted, or nothing. All front ends share it."""
        group = f"alarm:{name}@{version}"
        for source, found in self._traffic.by_source(f"{name}@{version}", _CALM_SECONDS).items():
            last = float(b"".join(self._rings.read(group, source)) or 0)
            if found.drift or (last and time.time() - last > _CALM_SECONDS):
                self._rings.add(group, source, [str(time.time() if found.drift else 0).encode()], 1)
                if found.drift != bool(last):
                    data = {"detector": name, "version": version, "source": source} | found.model_dump()
                    self._outbox.put(_event("drift.started" if found.drift else "drift.ended", data))

    def _look_at_jobs(self) -> None:
        noticed = set(self._files.names("notices"))
        self._queued_jobs &= noticed
        for job in sorted(noticed - self._queued_jobs):
            try:
                found = job_views.view(self._jobs, job, self._settings.retention_hours)
            except NotFoundError:
                self._forget(job)
                continue
            if found.finished:
                without = {"skipped_files": True, "summary": {"strangest": {"__all__": {"thumbnail"}}}}
                data = found.model_dump(mode="json", exclude_none=True, exclude=without)  # type: ignore[arg-type]
                if self._outbox.put(Event("job.finished", f"msg_job_{job}", data, partial(self._forget, job))):
                    self._queued_jobs.add(job)

    def _forget(self, job: str) -> None:
        with suppress(OSError):
            self._files.remove(f"notices/{job}")


def _event(kind: str, data: dict[str, Any]) -> Event:
    return Event(kind, f"msg_{uuid.uuid4().hex}", data)
