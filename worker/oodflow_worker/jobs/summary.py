"""A finished batch in a few figures, from one pass over its results."""

import heapq
import math
from collections import Counter
from collections.abc import Callable

import numpy as np

from oodflow.monitoring.drift import DriftTest
from oodflow.scoring.reference import Reference
from oodflow_worker.jobs.groups import Member, grouped
from oodflow_worker.jobs.records import BatchSummary, Notable, Submission
from oodflow_worker.jobs.store import JobStore
from oodflow_worker.messages import Entry

_STRANGEST = 24
_DRIFT_SAMPLE = 5000


def summarise(
    jobs: JobStore,
    job: Submission,
    reference: Reference,
    thumbnails: Callable[[list[tuple[int, int]]], list[str | None]],
) -> BatchSummary:
    """`thumbnails` gives a picture or None for each (chunk, position) pair."""
    test = DriftTest(reference)
    share = min(1, _DRIFT_SAMPLE / sum(job.chunks))
    scored = flagged = 0
    kinds = Counter[str]()
    rows = []
    strangest = []
    members = []
    start = 0
    for index, entries in enumerate(jobs.results(job)):
        good = {position: entry for position, entry in enumerate(entries) if "error" not in entry.result}
        scored += len(good)
        flagged += sum(entry.result["ood"] for entry in good.values())
        kinds.update(entry.result["kind"] for entry in good.values() if "kind" in entry.result)
        members += [_member(entry, start + position) for position, entry in good.items() if entry.signature]
        start += len(entries)
        # Neighbours are kept together, so that repeats can still be seen.
        rows.append(test.rows([entry.values for entry in good.values()][: math.ceil(share * len(good))]))
        strangest += [(-entry.result["score"], (index, position), entry.result) for position, entry in good.items()]
        strangest = heapq.nsmallest(_STRANGEST, strangest)
    pictures = thumbnails([place for _, place, _ in strangest])
    return BatchSummary(
        scored=scored,
        errors=sum(job.chunks) - scored,
        flagged=flagged,
        expected_flagged=round(scored * (job.alpha or 0), 2),
        kinds=dict(kinds.most_common()),
        groups=grouped(members),
        strangest=[Notable(**result, thumbnail=url) for (*_, result), url in zip(strangest, pictures, strict=True)],
        drift=test.assess(np.concatenate(rows), window=None),
    )


def _member(entry: Entry, position: int) -> Member:
    result = entry.result
    signature = np.array(entry.signature, np.float32)
    return Member(result["filename"], result["reason"], result.get("kind"), signature, position)
