"""Each source's recent signals with each version, and the drift test over them."""

import zlib
from collections import OrderedDict, defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from threading import Lock

import numpy as np
from sqlalchemy import Connection, Select, func, select

from oodflow.errors import OodflowError
from oodflow.monitoring import drift
from oodflow.monitoring.drift import Drift, DriftTest
from oodflow.store import Opened, Store
from oodflow_service.history import times
from oodflow_service.history.database import Database, read_value
from oodflow_service.history.recorder import Answered
from oodflow_service.history.results import storable
from oodflow_service.history.schema import drift_windows as windows
from oodflow_service.history.schema import sources
from oodflow_service.schemas import DriftReport
from oodflow_service.settings import ServiceSettings

_KEPT_TESTS = 64


class DriftWindows:
    """A version has windows of its own, since its signals cannot be compared with another's calibration."""

    def __init__(self, settings: ServiceSettings, database: Database, store: Store) -> None:
        self._idle_seconds = settings.drift_hours * 3600
        self._database = database
        self._store = store
        self._tests: OrderedDict[str, DriftTest] = OrderedDict()
        self._lock = Lock()

    def append(self, connection: Connection, source_id: int, requests: list[Answered]) -> None:
        by_version = defaultdict(list)
        for answered in requests:
            by_version[answered.opened.version].append(answered)
        for version, own in by_version.items():
            values = [entry.values for answered in own for entry in answered.entries if entry.values]
            if not values:
                continue
            opened = own[-1].opened
            test = self._test(opened)
            window = (windows.c.source_id == source_id) & (windows.c.version == version)
            so_far = len(values) + (connection.scalar(select(func.max(windows.c.images_so_far)).where(window)) or 0)
            key = {"source_id": source_id, "version": version, "images_so_far": so_far}
            rest = {
                "written_at": own[-1].scored_at,
                "layout": _layout(opened, test),
                "signals": test.rows(values).tobytes(),
            }
            connection.execute(windows.insert(), key | rest)
            connection.execute(windows.delete().where(window, windows.c.images_so_far <= so_far - drift.HISTORY))

    def assess(self, source_id: int, name: str, version: int) -> Drift:
        opened = self._store.open(f"{name}@{version}")
        test = self._test(opened)
        own = (
            (windows.c.source_id == source_id)
            & (windows.c.version == version)
            & (windows.c.layout == _layout(opened, test))
        )
        with self._database.reading() as connection:
            signals = connection.scalars(select(windows.c.signals).where(own).order_by(windows.c.images_so_far)).all()
        rows = np.frombuffer(b"".join(signals), np.float32).reshape(-1, len(test.keys))
        return test.assess(rows[-drift.HISTORY :])

    def report(self, name: str, version: int, source: str | None) -> DriftReport:
        """Sources are tested apart, since one broken camera among twenty would vanish in their mixture."""
        conditions = [sources.c.detector == name, windows.c.version == version]
        if source:
            conditions.append(sources.c.name == storable(source))
        with self._database.reading() as connection:
            found = connection.execute(self._recent().where(*conditions)).all()
            created_at = read_value(connection, "database")["created_at"]
        nothing = Drift(drift=False, p_value=1, count=0, signed_bhattacharyya={}, moved=[])
        by_source = {each.name: self.assess(each.id, name, version) for each in found}
        if source and not by_source:
            by_source = {source: nothing}
        tested = list(by_source.values()) or [nothing]
        worst = min(tested, key=lambda each: (not each.drift, each.p_value, -each.count))
        overall = {"p_value": min(1, worst.p_value * len(tested)), "count": sum(each.count for each in tested)}
        return DriftReport(
            **(worst.model_dump() | overall),
            detector=name,
            version=version,
            windows_since=datetime.fromtimestamp(created_at, UTC),
            drifting_sources=[source for source, each in by_source.items() if each.drift],
            sources=by_source,
        )

    def of_all(self, replaced_seconds: float) -> list[tuple[str, int, str, Drift]]:
        """Each window's detector, version, source and drift. A version that is not current must have had an image
        within `replaced_seconds`.
        """
        with self._database.reading() as connection:
            found = connection.execute(self._recent()).all()
        assessed = []
        for each in found:
            with suppress(OodflowError):  # deleted or damaged
                is_current = each.version == self._store.current(each.detector)
                if is_current or times.now() - each.written_at < replaced_seconds:
                    drifted = self.assess(each.id, each.detector, each.version)
                    assessed.append((each.detector, each.version, each.name, drifted))
        return assessed

    def _recent(self) -> Select:
        """The windows that have had an image within `drift_hours`."""
        keys = (sources.c.id, sources.c.detector, sources.c.name, windows.c.version)
        written_at = func.max(windows.c.written_at)
        return (
            select(*keys, written_at.label("written_at"))
            .join_from(sources, windows, windows.c.source_id == sources.c.id)
            .where(~sources.c.retired)
            .group_by(*keys)
            .having(written_at > times.now() - self._idle_seconds)
            .order_by(sources.c.name)
        )

    def _test(self, opened: Opened) -> DriftTest:
        """It takes an opened detector, so that the recorder never waits for the store."""
        key = opened.key
        with self._lock:
            if key not in self._tests:
                self._tests[key] = DriftTest(opened.record.reference)
                if len(self._tests) > _KEPT_TESTS:
                    self._tests.popitem(last=False)
            self._tests.move_to_end(key)
            return self._tests[key]


def _layout(opened: Opened, test: DriftTest) -> int:
    """Names the detector and the columns of stored signals. A restored store or another release may change either."""
    return zlib.crc32(",".join([opened.key, *test.keys]).encode())
