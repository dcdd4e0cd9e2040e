"""Figures that are read at each scrape. They describe the whole deployment, so every front end gives the same."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from typing import get_args

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from oodflow.errors import OodflowError, UnavailableError
from oodflow_service.state import Parts
from oodflow_worker.jobs.records import JobStatus
from oodflow_worker.settings import LANES

_REPLACED_SECONDS = 300

log = logging.getLogger(__name__)


class ServiceGauges(Collector):
    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    def collect(self) -> Iterator[GaugeMetricFamily]:
        # An outage is when the other figures are needed most.
        for families in (self._queue, self._jobs, self._drift):
            try:
                yield from families()
            except (OodflowError, OSError) as error:
                log.warning("some metrics are missing: %s", error)

    def _queue(self) -> Iterator[GaugeMetricFamily]:
        queue = self._parts.queue
        workers = GaugeMetricFamily("oodflow_workers", "Workers able to take tasks.", labels=["lane"])
        depth = GaugeMetricFamily("oodflow_queue_depth", "Tasks that wait for a worker.", labels=["lane"])
        for lane in LANES:
            try:
                depth.add_metric([lane], queue.depth(lane))
                workers.add_metric([lane], queue.workers(lane))
            except UnavailableError:
                workers.add_metric([lane], 0)
        yield from (workers, depth)
        yield GaugeMetricFamily(
            "oodflow_waiting_images", "Live images held by this front end.", self._parts.live.waiting
        )

    def _jobs(self) -> Iterator[GaugeMetricFamily]:
        jobs = self._parts.jobs
        statuses = Counter(jobs.status(job) for job in jobs.ids())
        states = GaugeMetricFamily("oodflow_jobs", "Stored jobs.", labels=["status"])
        for status in get_args(JobStatus):
            states.add_metric([status], statuses[status])
        yield states
        left = sum(sum(job.chunks) - jobs.scored_images(job) for job in jobs.unfinished() if not job.makes_version)
        yield GaugeMetricFamily("oodflow_backlog_images", "Images of unfinished batches still to be scored.", left)

    def _drift(self) -> Iterator[GaugeMetricFamily]:
        store, labels = self._parts.store, ["detector", "version", "source"]
        drift = GaugeMetricFamily("oodflow_drift", "1 while a source's recent images have drifted.", labels=labels)
        p_value = GaugeMetricFamily("oodflow_drift_p_value", "P-value of the drift test.", labels=labels)
        count = GaugeMetricFamily("oodflow_drift_window_images", "Images in the drift test.", labels=labels)
        moved = GaugeMetricFamily(
            "oodflow_drift_shift_ratio",
            "For a signal that moved, the share of recent images beyond its cut.",
            labels=[*labels, "signal", "direction"],
        )
        for name in store.names():
            current = store.resolve(name)[1]
            for version in store.versions(name):
                # A replaced version's window stands still, and would keep its alert firing.
                within = math.inf if version == current else _REPLACED_SECONDS
                for source, found in self._parts.traffic.by_source(f"{name}@{version}", within).items():
                    values = [name, str(version), source]
                    drift.add_metric(values, found.drift)
                    p_value.add_metric(values, found.p_value)
                    count.add_metric(values, found.count)
                    for shift in found.moved:
                        moved.add_metric([*values, shift.signal, shift.direction], shift.share)
        yield from (drift, p_value, count, moved)
