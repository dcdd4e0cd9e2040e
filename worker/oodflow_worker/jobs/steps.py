"""Running one step of a job. A step that leaves nothing in the store is dispatched again, a bounded number of times."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from oodflow.errors import ConflictError, InputError, NotFoundError, StoreError, UnavailableError
from oodflow.store import Store
from oodflow_worker import logs, metrics
from oodflow_worker.jobs.records import FIT, SUMMARY, FitSummary, Outcome, Submission
from oodflow_worker.jobs.store import JobStore
from oodflow_worker.jobs.summary import summarise
from oodflow_worker.messages import Entry, Fitting, JobTask, ProgressReport, Scoring, pack
from oodflow_worker.supervision import isolation
from oodflow_worker.supervision.supervisor import LOADING_TIMEOUT, Crash, Stopped, Supervisor

_MOST_TRIES = 10
_MOST_SECONDS_STUCK = 300
_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 15.0
_PROGRESS_SECONDS = 1.0
_ANY_P_VALUE = 1 - 1e-9

log = logging.getLogger(__name__)


class JobSteps:
    def __init__(
        self, store_url: str, supervisor: Supervisor, stopping: threading.Event, announce: Callable[[str], None]
    ) -> None:
        """`announce` is given each new version just before it becomes current."""
        self._store = Store(store_url)
        self._jobs = JobStore(store_url)
        self._supervisor = supervisor
        self._stopping = stopping
        self._announce = announce
        self._limited_log = logs.RateLimitedLog(log)
        self._store_faults = 0

    def run(self, task: JobTask) -> None:
        try:
            if not self._is_done(task):
                self._try(self._jobs.submission(task.job), task.step)
            self._store_faults = 0
        except (OSError, StoreError) as error:
            self._limited_log.warning(f"jobs wait for the store: {getattr(error, 'strerror', None) or error}")
            self._stopping.wait(min(_LONGEST_PAUSE_SECONDS, _PAUSE_SECONDS * 2**self._store_faults))
            self._store_faults = min(self._store_faults + 1, 10)
        except UnavailableError as error:  # it cannot read the job, though the front end could
            self._limited_log.warning(str(error))
            self._stopping.wait(_PAUSE_SECONDS)

    def _try(self, job: Submission, step: str) -> None:
        logs.request_id.set(job.request_id)
        tries = self._jobs.count_try(job.id, step)
        if not self._store_faults:
            log.info("job %s: starting step %s", job.id, step, extra={"job": job.id, "step": step, "try": tries})
        try:
            if step == FIT:
                self._fit(job, given_up=tries > _MOST_TRIES)
            elif step == SUMMARY:
                # If the first try failed, pictures are not worth the job.
                self._summarise(job, with_pictures=job.keep_images and tries == 1)
            else:
                self._score(job, int(step), given_up=tries > _MOST_TRIES)
        except (InputError, NotFoundError) as error:
            self._finish(job, Outcome(status="failed", error=str(error)))
        except ConflictError:
            log.info("job %s has ended, so step %s is abandoned", job.id, step)
        except Stopped:
            self._jobs.count_try(job.id, step, -1)
        except (OSError, StoreError):
            self._jobs.count_try(job.id, step, -1)
            raise
        except UnavailableError as error:
            self._postpone(job, step, error, last_try=tries >= _MOST_TRIES)
        finally:
            if not self._jobs.exists(job.id):  # what it wrote after an erasure
                self._jobs.remove(job.id)
            elif self._jobs.is_finished(job.id):  # or after a cancel
                self._jobs.tidy(job.id)

    def _postpone(self, job: Submission, step: str, error: UnavailableError, last_try: bool) -> None:
        """Another worker may be able. For a batch, only a worker's death counts as a try."""
        self._limited_log.warning(f"job {job.id} must wait: {error}")
        if not job.makes_version:
            self._jobs.count_try(job.id, step, -1)
        if last_try if job.makes_version else self._jobs.seconds_stuck(job.id) > _MOST_SECONDS_STUCK:
            self._finish(job, Outcome(status="failed", error=str(error)))
        else:
            self._stopping.wait(_PAUSE_SECONDS)

    def _is_done(self, task: JobTask) -> bool:
        if not self._jobs.exists(task.job) or self._jobs.is_finished(task.job):
            return True
        return task.step.isdecimal() and self._jobs.has_results(task.job, int(task.step))

    def _score(self, job: Submission, index: int, given_up: bool) -> None:
        uploads = self._jobs.chunk(job, index)
        if given_up:
            cause = f"whole workers died {_MOST_TRIES} times on the chunk that holds this image; check their memory"
            entries = [Entry.failed(upload.name, cause) for upload in uploads]
        else:
            task = Scoring(detector=job.pinned, alpha=job.alpha or 0, signatures=True)
            entries = isolation.score(self._supervisor, task, uploads).entries
        self._jobs.require_unfinished(job.id)
        if self._jobs.write_results(job.id, index, entries):
            metrics.observe_images(job.detector, "batch", self._store.open(job.pinned).record.manifest, entries)

    def _summarise(self, job: Submission, with_pictures: bool) -> None:
        def thumbnails(places: list[tuple[int, int]]) -> list[str | None]:
            if not with_pictures:
                return [None] * len(places)
            task = Scoring(detector=job.pinned, alpha=_ANY_P_VALUE, thumbnails=True)
            found: dict[tuple[int, int], str | None] = {}
            for index in {index for index, _ in places}:
                chunk = self._jobs.chunk(job, index)
                wanted = [place for place in places if place[0] == index]
                entries = isolation.score(self._supervisor, task, [chunk[position] for _, position in wanted]).entries
                found |= {place: entry.thumbnail for place, entry in zip(wanted, entries, strict=True)}
            return [found[place] for place in places]

        summary = summarise(self._jobs, job, self._store.open(job.pinned).record.reference, thumbnails)
        self._finish(job, Outcome(status="succeeded", summary=summary))

    def _fit(self, job: Submission, given_up: bool) -> None:
        """The version is staged, then bound to the job, then published. So a kill at any point leaves just one."""
        while True:
            if not self._jobs.version(job.id):
                if given_up:
                    raise UnavailableError(f"the fit was interrupted {_MOST_TRIES} times; check the workers' memory")
                self._train(job)
            version = self._jobs.version(job.id)
            manifest = self._store.open_staged(f"{job.new_name}@{version}").record.manifest
            base = manifest.lessons[-1].based_on if job.teach else None
            objection = manifest.lessons[-1].objection if job.teach else None
            promotes = job.promotes and not objection
            if promotes:
                self._announce(f"{job.new_name}@{version}")
            self._jobs.require_unfinished(job.id)
            if self._publish(job, version, base, promotes):
                break
        current = self._store.current(job.new_name) == version
        overtaken = self._store.base_replaced(base, version) if base and promotes and not current else None
        summary = FitSummary(
            version=version,
            alpha=manifest.alpha(),
            false_alarm_interval=manifest.false_alarm_interval,
            smallest_flaw=manifest.view.smallest_flaw,
            images=manifest.images,
            strangest=manifest.strangest,
            lesson=manifest.lessons[-1] if job.teach else None,
            current=current,
            note=objection or overtaken,
        )
        self._finish(job, Outcome(status="succeeded", summary=summary))

    def _publish(self, job: Submission, version: int, base: str | None, promotes: bool) -> bool:
        """Publish the staged version. If another lesson has overtaken this one, drop it instead, and return False."""
        name = job.new_name
        if base and promotes:
            if self._store.publish_on_base(name, version, base):
                return True
            if not self._store.replacement(name, self._latest_base(job)):
                self._jobs.forget_version(job.id)
                self._store.unstage(name, version)
                return False
        self._store.publish(name, version, promotes, base)
        return True

    def _latest_base(self, job: Submission) -> str:
        """The version to teach: the job's own, or the current one if lessons have led from that to it.

        After a roll-back or a new fit, somebody has chosen another version on purpose, and the lesson leaves it alone.
        """
        if job.teach and job.teach.on_current and job.promotes and job.new_name == job.detector:
            name, version, record = self._store.open(job.detector)
            if any(lesson.based_on == job.pinned for lesson in record.manifest.lessons):
                return f"{name}@{version}"
        return job.pinned

    def _train(self, job: Submission) -> None:
        last_written = 0.0

        def report(tick: ProgressReport) -> None:
            nonlocal last_written
            if time.monotonic() - last_written >= _PROGRESS_SECONDS:
                last_written = time.monotonic()
                self._jobs.require_unfinished(job.id)
                with suppress(OSError):  # not worth the training
                    self._jobs.write_progress(job.id, tick)

        try:
            self._supervisor.call(
                pack(Fitting(job=job.id, base=self._latest_base(job))), report, LOADING_TIMEOUT
            ).checked()
        except Crash as crash:
            raise UnavailableError(f"the worker {crash} during the fit; its log has the cause") from crash

    def _finish(self, job: Submission, outcome: Outcome) -> None:
        self._jobs.finish(job.id, outcome)
        log.info("job %s: %s", job.id, outcome.error or outcome.status, extra={"job": job.id})
