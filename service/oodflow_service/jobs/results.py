"""A batch's stored results, as they are at any false-alarm rate."""

from collections.abc import Iterator
from typing import Any

from oodflow.results import with_verdict
from oodflow.scoring.conformal import check_alpha
from oodflow_worker.jobs.records import Submission
from oodflow_worker.jobs.store import JobStore

_ONLY_IF_FLAGGED = ("reason", "kind")


def other_alpha(job: Submission, alpha: float | None) -> float | None:
    """The rate that was asked for, or None if the stored verdicts stand at that rate."""
    if alpha is None or alpha == job.alpha or (job.scored_with and not job.scored_with.rate_alone):
        return None
    return check_alpha(alpha, job.scored_with.calibration_images) if job.scored_with else alpha


def at_alpha(result: dict[str, Any], alpha: float | None) -> dict[str, Any]:
    """A result judged again by its p-value. One that only this alpha flags has no box or reason."""
    if alpha is None or "error" in result:
        return result
    result = {field: value for field, value in result.items() if field != "margin"}  # it was from another threshold
    if result["p_value"] <= alpha:
        return with_verdict(result | {"ood": True})
    passed = {field: value for field, value in result.items() if field not in _ONLY_IF_FLAGGED}
    return with_verdict(passed | {"ood": False, "regions": []})


def rows(jobs: JobStore, job: Submission, alpha: float | None) -> Iterator[dict[str, Any]]:
    """One result for each image, in input order."""
    for entries in jobs.results(job):
        yield from (at_alpha(entry.result, alpha) for entry in entries)


def skipped_rows(jobs: JobStore, job: Submission) -> Iterator[dict[str, Any]]:
    for name in jobs.skipped(job):
        yield {"filename": name, "error": "skipped: a hidden file, or not an image"}
