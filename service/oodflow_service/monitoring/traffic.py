"""What the service remembers of recent score requests: drift windows, each source's pulse, and a gallery."""

import logging
import math
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from oodflow.errors import OodflowError
from oodflow.monitoring import drift
from oodflow.monitoring.drift import Drift, DriftTest
from oodflow.store import Store
from oodflow_service.monitoring.gallery import Gallery
from oodflow_service.monitoring.ring_buffers import Rings
from oodflow_service.monitoring.source_statistics import Pulses
from oodflow_service.schemas import DriftReport
from oodflow_service.settings import ServiceSettings
from oodflow_worker.messages import Entry, Upload

UNNAMED, OVERFLOW = "(unnamed)", "(other)"
_WATCHED, _WATCH_SECONDS = "watched", 5
_PREPARED = 8

log = logging.getLogger(__name__)


class Traffic:
    """Detectors are given as `name@version`."""

    def __init__(self, store: Store, rings: Rings, settings: ServiceSettings) -> None:
        self._store, self._rings = store, rings
        self._settings = settings
        self.gallery, self.pulses = Gallery(rings, settings), Pulses(rings)
        self._test = lru_cache(maxsize=64)(lambda detector: DriftTest(store.open(detector).record.reference))
        self._since: float | None = None
        self._watched_at: dict[str, float] = {}

    def prepare(self) -> None:
        """Read the references of some current versions, so that their first requests need not."""
        with suppress(OodflowError, OSError):
            for name in self._store.names()[:_PREPARED]:
                with suppress(OodflowError):
                    self._test(f"{name}@{self._store.open(name).version}")

    def detectors(self) -> list[str]:
        """Those that have had traffic lately."""
        return self._rings.names(_WATCHED)

    def since(self) -> datetime:
        """The log tells of each loss of the windows, since it clears every drift alarm."""
        known, self._since = self._since, (since := self._rings.since())
        if known not in (None, since):
            log.warning("Redis has lost the drift windows, so drift is judged afresh from now on")
        return datetime.fromtimestamp(since, UTC)

    def record(self, detector: str, source: str | None, scored: list[tuple[Upload, Entry]]) -> None:
        source, known = source or UNNAMED, self._rings.names(f"drift:{detector}")
        if source not in known and len(known) >= self._settings.max_sources:
            source = OVERFLOW
        if not known or time.monotonic() - self._watched_at.get(detector, -math.inf) > _WATCH_SECONDS:
            self._rings.add(_WATCHED, detector, [b""], 1)
            self._watched_at[detector] = time.monotonic()
            self.since()
        entries = [entry for _, entry in scored if entry.values]
        rows = self._test(detector).rows([entry.values for entry in entries])
        self._rings.add(f"drift:{detector}", source, [row.tobytes() for row in rows], drift.HISTORY)
        self.pulses.record(detector, source, entries)
        self.gallery.record(detector, source, scored)

    def by_source(self, detector: str, within: float = math.inf) -> dict[str, Drift]:
        return {source: self._assess(detector, source) for source in self._rings.names(f"drift:{detector}", within)}

    def report(self, name: str, version: int, source: str | None) -> DriftReport:
        """Sources are tested apart, since one broken camera among twenty would vanish in their mixture."""
        detector = f"{name}@{version}"
        sources = {source: self._assess(detector, source)} if source else self.by_source(detector)
        each = list(sources.values()) or [self._assess(detector, UNNAMED)]
        worst = min(each, key=lambda found: (not found.drift, found.p_value, -found.count))
        overall = {"p_value": min(1, worst.p_value * len(each)), "count": sum(found.count for found in each)}
        return DriftReport(
            **(worst.model_dump() | overall),
            detector=name,
            version=version,
            windows_since=self.since(),
            drifting_sources=[source for source, found in sources.items() if found.drift],
            sources=sources,
        )

    def _assess(self, detector: str, source: str) -> Drift:
        test = self._test(detector)
        rows = np.frombuffer(b"".join(self._rings.read(f"drift:{detector}", source)), np.float32)
        return test.assess(rows.reshape(-1, len(test.keys)))
