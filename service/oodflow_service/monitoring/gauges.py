"""Figures that are read at each scrape."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import get_args

from prometheus_client import REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from oodflow.errors import OodflowError
from oodflow_service.history.database import read_value
from oodflow_service.monitoring.timeouts import TimeoutWithFallback
from oodflow_service.notify.outbox import Channel
from oodflow_service.state import AppState
from oodflow_worker import metrics
from oodflow_worker.jobs.records import JobStatus
from oodflow_worker.logs import RateLimitedLog
from oodflow_worker.settings import LANES, Lane

_REPLACED_SECONDS = 300
_STALE_SECONDS = 90
_WORKERS = "Workers able to take tasks."

log = logging.getLogger(__name__)


@dataclass
class _Collected(Collector):
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


class ServiceGauges:
    """An outage is when the other figures are needed most. So each group is read apart, and left out if it fails."""

    def __init__(self, state: AppState) -> None:
        self._state = state
        self._limited_log = RateLimitedLog(log)
        no_workers = _by_lane("oodflow_workers", _WORKERS, lambda _: 0)
        self._groups: list[TimeoutWithFallback[Sequence[Metric]]] = [
            TimeoutWithFallback(partial(self._read, self._queue, [no_workers]), [no_workers])
        ]
        for group in (self._jobs, self._drift, self._outbox, self._forget_deleted):
            self._groups.append(TimeoutWithFallback(partial(self._read, group, []), [], _STALE_SECONDS))

    async def text(self) -> bytes:
        found = await asyncio.gather(*(group() for group in self._groups))
        return generate_latest(REGISTRY) + generate_latest(_Collected(chain(self._live(), *found)))

    def _read(self, group: Callable[[], Iterable[Metric]], otherwise: Sequence[Metric]) -> Sequence[Metric]:
        try:
            return list(group())
        except (OodflowError, OSError) as error:
            self._limited_log.warning(f"some metrics are missing: {error}")
            return otherwise

    def _forget_deleted(self) -> list[Metric]:
        metrics.forget_deleted(self._state.store)
        return []

    def _live(self) -> Iterator[Metric]:
        live = self._state.live
        yield GaugeMetricFamily("oodflow_waiting_images", "Live images held by this front end.", live.waiting)
        yield GaugeMetricFamily("oodflow_expected_wait_seconds", "Until all of them are taken.", live.wait_seconds)
        delay = self._state.history.recorder.delay_seconds
        yield GaugeMetricFamily("oodflow_history_delay_seconds", "The age of the oldest unwritten result.", delay)

    def _queue(self) -> Iterator[Metric]:
        yield _by_lane("oodflow_workers", _WORKERS, self._state.queue.workers)
        yield _by_lane("oodflow_queue_depth", "Tasks that wait for a worker.", self._state.queue.depth)

    def _jobs(self) -> Iterator[Metric]:
        jobs = self._state.jobs
        statuses = jobs.census()
        states = GaugeMetricFamily("oodflow_jobs", "Stored jobs.", labels=["status"])
        for status in (*get_args(JobStatus), "damaged"):
            states.add_metric([status], statuses[status])
        yield states
        left = sum(sum(job.chunks) - jobs.scored_images(job) for job in jobs.unfinished() if not job.makes_version)
        yield GaugeMetricFamily("oodflow_backlog_images", "Images of unfinished batches still to be scored.", left)

    def _outbox(self) -> Iterator[Metric]:
        for channel in get_args(Channel):
            waiting = self._state.history.notifier.outbox.waiting(channel)
            yield GaugeMetricFamily(f"oodflow_{channel}_waiting_events", "Events yet to be delivered.", waiting)

    def _drift(self) -> Iterator[Metric]:
        history = self._state.history
        labels = ["detector", "version", "source"]
        with history.current().reading() as connection:
            since = read_value(connection, "database")["created_at"]
        yield GaugeMetricFamily("oodflow_drift_windows_start_time_seconds", "When their database was made.", since)
        drift = GaugeMetricFamily("oodflow_drift", "1 while a source's recent images have drifted.", labels=labels)
        p_value = GaugeMetricFamily("oodflow_drift_p_value", "P-value of the drift test.", labels=labels)
        count = GaugeMetricFamily("oodflow_drift_window_images", "Images in the drift test.", labels=labels)
        moved = GaugeMetricFamily(
            "oodflow_drift_shift_ratio",
            "For a signal that moved, the share of recent images beyond its cut.",
            labels=[*labels, "signal", "direction"],
        )
        # A replaced version's window stands still, and would keep its alert firing.
        for name, version, source, found in history.drift.of_all(_REPLACED_SECONDS):
            values = [name, str(version), source]
            drift.add_metric(values, found.drift)
            p_value.add_metric(values, found.p_value)
            count.add_metric(values, found.count)
            for shift in found.moved:
                moved.add_metric([*values, shift.signal, shift.direction], shift.share)
        yield from (drift, p_value, count, moved)


def _by_lane(name: str, description: str, value: Callable[[Lane], int]) -> Metric:
    family = GaugeMetricFamily(name, description, labels=["lane"])
    for lane in LANES:
        family.add_metric([lane], value(lane))
    return family
