"""A job's state, read from its files."""

from datetime import timedelta
from typing import Any

from oodflow.errors import UnavailableError
from oodflow_service.schemas import Job, JobProgress
from oodflow_worker.jobs.records import FitSummary, Submission
from oodflow_worker.jobs.store import JobStore, created


def view(jobs: JobStore, job_id: str, retention_hours: float) -> Job:
    """A job as the API shows it. One that cannot be read counts as failed, so that whoever follows it stops."""
    known: dict[str, Any] = {}
    try:
        job = jobs.submission(job_id)
        known = {"kind": job.kind, "detector": job.detector}
        return _readable(jobs, job, retention_hours)
    except UnavailableError as error:
        when = created(job_id)
        nothing = JobProgress(done=0, total=0)
        ended: dict[str, Any] = {"status": "failed", "damaged": True, "error": str(error), "finished": when}
        return Job(id=job_id, created=when, progress=nothing, skipped=0, **ended, **known)


def _readable(jobs: JobStore, job: Submission, retention_hours: float) -> Job:
    job_id = job.id
    status = jobs.status(job_id)
    outcome = None if status in ("queued", "running") else jobs.outcome(job_id)
    total = sum(job.chunks)
    report = jobs.progress(job_id) if job.makes_version else None
    if status == "succeeded":
        progress = JobProgress(done=total, total=total)
    elif report:
        progress = JobProgress(**dict(report))
    else:
        progress = JobProgress(done=jobs.scored_images(job), total=total)
    summary = outcome.summary if outcome else None
    return Job(
        id=job.id,
        kind=job.kind,
        status=status,
        detector=job.detector,
        version=summary.version if isinstance(summary, FitSummary) else job.version,
        alpha=job.alpha,
        uploaded=job.uploaded,
        keep_images=None if job.makes_version else job.keep_images,
        created=job.created,
        finished=outcome.finished if outcome else None,
        expires=outcome.finished + timedelta(hours=retention_hours) if outcome else None,
        progress=progress,
        skipped=job.skipped,
        skipped_files=job.skipped_files or None,
        error=outcome.error if outcome else None,
        summary=summary,
    )
