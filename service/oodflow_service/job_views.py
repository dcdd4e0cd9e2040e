"""A job's state, read from its files."""

from datetime import timedelta

from oodflow_service.schemas import Job, JobProgress
from oodflow_service.state import Parts
from oodflow_worker.jobs.records import FitSummary


def view(parts: Parts, job_id: str) -> Job:
    jobs = parts.jobs
    job = jobs.submission(job_id)
    status = jobs.status(job_id) or "queued"
    outcome = None if status in ("queued", "running") else jobs.outcome(job_id)
    total = sum(job.chunks)
    if status == "succeeded":
        progress = JobProgress(done=total, total=total)
    elif tick := job.makes_version and jobs.progress(job_id):
        progress = JobProgress(**dict(tick))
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
        created=job.created,
        finished=outcome.finished if outcome else None,
        expires=outcome.finished + timedelta(hours=parts.settings.retention_hours) if outcome else None,
        progress=progress,
        skipped=job.skipped,
        error=outcome.error if outcome else None,
        summary=summary,
    )
