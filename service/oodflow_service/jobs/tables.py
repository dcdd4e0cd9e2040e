"""The results of a batch that has ended, sorted, filtered and cut into pages."""

import threading
from functools import lru_cache
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import numpy as np

from oodflow.errors import ConflictError, LimitError
from oodflow_worker.jobs.store import JobStore

MOST_ROWS = 1_000_000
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


class Table:
    def __init__(self, rows: list[Row]) -> None:
        self._rows, self._names = rows, [row.filename.casefold() for row in rows]
        scores, self._p_values = (np.array([getattr(row, key) for row in rows], float) for key in ("score", "p_value"))
        self._orders: dict[Order, np.ndarray] = {
            "strangest": np.argsort(-scores, kind="stable"),
            "plainest": np.argsort(scores, kind="stable"),
            "name": np.array(sorted(range(len(rows)), key=self._names.__getitem__), int),
            "input": np.arange(len(rows)),
        }

    def page(self, alpha: float, show: Show, order: Order, name: str, offset: int, limit: int) -> dict[str, Any]:
        kinds = {
            "all": np.ones(len(self._rows), bool),
            "flagged": self._p_values <= alpha,
            "passed": self._p_values > alpha,
            "unreadable": np.isnan(self._p_values),
        }
        wanted, text = kinds[show], name.casefold()
        if text:
            wanted = wanted & np.array([text in each for each in self._names], bool)
        chosen = self._orders[order][wanted[self._orders[order]]]
        return {
            "counts": {kind: int(each.sum()) for kind, each in kinds.items()},
            "matching": len(chosen),
            "rows": [self._rows[row]._asdict() for row in chosen[offset : offset + limit]],
        }


class Tables:
    """The last few are kept, since reading one takes seconds."""

    def __init__(self, jobs: JobStore) -> None:
        self._jobs, self._lock, self._kept = jobs, threading.Lock(), lru_cache(maxsize=2)(self._read)

    def of(self, job: str) -> Table:
        if self._jobs.submission(job).makes_version or not self._jobs.is_finished(job):
            raise ConflictError(f"job {job} is no batch that has ended")
        with self._lock:
            return self._kept(job)

    def _read(self, id: str) -> Table:
        job, rows = self._jobs.submission(id), []
        if self._jobs.scored_images(job) > MOST_ROWS:
            raise LimitError(f"the page lists up to {MOST_ROWS:,} results: download them instead")
        starts = list(accumulate(job.chunks, initial=0))
        for index, entries in zip(self._jobs.scored_chunks(id), self._jobs.results(job), strict=False):
            for position, entry in enumerate(entries, starts[index]):
                get = entry.result.get
                box = regions[0]["box"] if (regions := get("regions")) else None
                rows.append(
                    Row(position, get("filename", ""), get("score"), get("p_value"), get("reason"), box, get("error"))
                )
        return Table(rows)
