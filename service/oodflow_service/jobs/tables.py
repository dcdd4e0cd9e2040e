"""The results of a batch that has ended, sorted, filtered and cut into pages."""

import re
import threading
import unicodedata
from functools import lru_cache
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import numpy as np

from oodflow.errors import ConflictError, LimitError
from oodflow.results import with_verdict
from oodflow_worker.jobs.store import JobStore

MOST_ROWS = 1_000_000
_NUMBER = re.compile(r"0*([0-9]+)")
Show = Literal["all", "flagged", "passed", "unreadable"]
Order = Literal["strangest", "plainest", "name", "input"]


class Row(NamedTuple):
    position: int
    """Among the job's inputs."""
    filename: str
    score: float | None
    p_value: float | None
    reason: str | None
    box: list[int] | None
    error: str | None
    ood: bool | None
    """At the alpha that the batch was scored at."""
    kind: str | None


def _searchable(text: str) -> str:
    """One spelling for each letter: macOS stores an accent apart from its letter, and a keyboard types them as one."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def _natural_key(name: str) -> str:
    """Sorts img2 before img10: each number goes without its leading zeros, after the count of its digits."""
    return _NUMBER.sub(lambda found: f"{len(found[1]):04}{found[1]}", name)


class Table:
    def __init__(self, rows: list[Row]) -> None:
        self._rows = rows
        self._names = [_searchable(row.filename) for row in rows]
        self._p_values = np.array([row.p_value for row in rows], float)
        self._flagged = np.array([bool(row.ood) for row in rows], bool)
        scores = np.array([row.score for row in rows], float)
        self._orders: dict[Order, np.ndarray] = {
            "strangest": np.argsort(-scores, kind="stable"),
            "plainest": np.argsort(scores, kind="stable"),
            "name": np.array(sorted(range(len(rows)), key=lambda row: _natural_key(self._names[row])), int),
            "input": np.arange(len(rows)),
        }

    def page(self, alpha: float | None, show: Show, order: Order, name: str, offset: int, limit: int) -> dict[str, Any]:
        """Without an `alpha`, the verdicts are the stored ones."""
        flagged = self._flagged if alpha is None else self._p_values <= alpha
        unreadable = np.isnan(self._p_values)
        groups = {
            "all": np.ones(len(self._rows), bool),
            "flagged": flagged,
            "passed": ~flagged & ~unreadable,
            "unreadable": unreadable,
        }
        wanted = groups[show]
        text = _searchable(name)
        if text:
            wanted = wanted & np.array([text in each for each in self._names], bool)
        chosen = self._orders[order][wanted[self._orders[order]]]
        return {
            "counts": {group: int(each.sum()) for group, each in groups.items()},
            "matching": len(chosen),
            "rows": [self._shown(row, bool(flagged[row])) for row in chosen[offset : offset + limit]],
        }

    def _shown(self, number: int, flagged: bool) -> dict[str, Any]:
        row = self._rows[number]
        if row.error is None:
            row = row._replace(ood=True) if flagged else row._replace(ood=False, reason=None, box=None, kind=None)
        return with_verdict(row._asdict())


class Tables:
    """The tables of batches. The last few are kept, since reading one takes seconds."""

    def __init__(self, jobs: JobStore) -> None:
        self._jobs = jobs
        self._lock = threading.Lock()
        self._kept = lru_cache(maxsize=2)(self._read)

    def forget(self) -> None:
        self._kept.cache_clear()

    def of(self, job: str) -> Table:
        if self._jobs.submission(job).makes_version or not self._jobs.is_finished(job):
            raise ConflictError(f"job {job} is no batch that has ended")
        with self._lock:
            return self._kept(job)

    def _read(self, id: str) -> Table:
        job = self._jobs.submission(id)
        rows = []
        if self._jobs.scored_images(job) > MOST_ROWS:
            raise LimitError(f"the page lists up to {MOST_ROWS:,} results: download them instead")
        starts = list(accumulate(job.chunks, initial=0))
        for index, entries in zip(self._jobs.scored_chunks(id), self._jobs.results(job), strict=False):
            for position, entry in enumerate(entries, starts[index]):
                result = entry.result
                box = result["regions"][0]["box"] if result.get("regions") else None
                copied = {field: result.get(field) for field in Row._fields}
                rows.append(Row._make((copied | {"position": position, "box": box}).values()))
        return Table(rows)
