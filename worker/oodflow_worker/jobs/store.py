"""Jobs as files. See docs/storage.md for the layout."""

import hashlib
import re
import secrets
import time
from collections.abc import Iterator
from functools import lru_cache

from oodflow.errors import ConflictError, NotFoundError, UnavailableError
from oodflow.storage import names
from oodflow.storage.files import Files
from oodflow_worker.jobs.records import FORMAT_VERSION, JobStatus, Outcome, Submission, now
from oodflow_worker.messages import Entry, Images, Reply, Tick, Upload

_ID = re.compile(r"[0-9a-f]{32}")
_LONGEST_UPLOAD_SECONDS = 24 * 3600


def new_id() -> str:
    """Starts with the time, so that ids sort by age."""
    return f"{time.time_ns() // 1_000_000:012x}{secrets.token_hex(10)}"


class JobStore:
    def __init__(self, url: str) -> None:
        self._files = Files(url)
        self._submission = lru_cache(maxsize=1024)(self._read_submission)
        self._endings: dict[str, JobStatus] = {}

    def write_chunk(self, job: str, index: int, uploads: list[Upload]) -> None:
        self._files.write(f"jobs/{job}/inputs/{index}", Images().packed(uploads))

    def write_mask(self, job: str, mask: bytes) -> None:
        self._files.write(f"jobs/{job}/inputs/mask", mask)

    def mask(self, job: str) -> bytes | None:
        return self._files.read(f"jobs/{job}/inputs/mask")

    def submit(self, submission: Submission, idempotency_key: str | None) -> str:
        """Make the job exist and return its id, or that of a job which took the key first."""
        self._files.write(f"active/{submission.id}", b"")
        self._files.write(f"jobs/{submission.id}/job.json", submission.model_dump_json().encode())
        if idempotency_key and not self._files.create(_key_path(idempotency_key), submission.id.encode()):
            if first := self.for_key(idempotency_key):
                self.remove(submission.id)
                return first
            self._files.write(_key_path(idempotency_key), submission.id.encode())
        return submission.id

    def for_key(self, idempotency_key: str) -> str | None:
        return self._pointed_at(_key_path(idempotency_key))

    def ids(self) -> list[str]:
        """Oldest first, uploads in progress included."""
        return [job for job in self._files.names("jobs") if _ID.fullmatch(job)]

    def exists(self, job: str) -> bool:
        return bool(_ID.fullmatch(job)) and self._files.exists(f"jobs/{job}/job.json")

    def submission(self, job: str) -> Submission:
        if not self.exists(job):
            raise _no_such(job)
        return self._submission(job)

    def unfinished(self) -> list[Submission]:
        jobs = (job for job in self._files.names("active") if self.exists(job) and not self.is_finished(job))
        return [self._submission(job) for job in jobs]

    def require_unused(self, detector: str) -> None:
        """A batch that was accepted must be able to finish."""
        name, version = names.parse(detector)
        for job in self.unfinished():
            if not job.fit and job.detector == name and version in (None, job.version):
                raise ConflictError(f"job {job.id} is using {job.pinned}: wait for it, or cancel it")

    def chunk(self, job: str, index: int) -> list[Upload]:
        if (data := self._files.read(f"jobs/{job}/inputs/{index}")) is None:
            raise NotFoundError(f"chunk {index} of job {job} is gone from the store")
        return Images.unpacked(data)[1]

    def count_try(self, job: str, step: str, change: int = 1) -> int:
        tries = int(self._files.read(f"jobs/{job}/tries/{step}") or 0) + change
        self._files.write(f"jobs/{job}/tries/{step}", str(tries).encode())
        return tries

    def seconds_stuck(self, job: str) -> float:
        """Since this was first asked with no more chunks scored than now."""
        path = f"jobs/{job}/tries/stuck-at-{len(self.scored_chunks(job))}"
        self._files.create(path, str(time.time()).encode())
        return time.time() - float(self._files.read(path) or time.time())

    def tried(self, job: str) -> set[str]:
        return set(self._files.names(f"jobs/{job}/tries"))

    def write_results(self, job: str, index: int, entries: list[Entry]) -> bool:
        """Tell whether these were the first."""
        data = Reply(entries=entries).model_dump_json(exclude_defaults=True).encode()
        return self._files.create(f"jobs/{job}/results/{index}", data)

    def has_results(self, job: str, index: int) -> bool:
        return self._files.exists(f"jobs/{job}/results/{index}")

    def scored_chunks(self, job: str) -> list[int]:
        return sorted(int(name) for name in self._files.names(f"jobs/{job}/results") if name.isdecimal())

    def scored_images(self, job: Submission) -> int:
        return sum(job.chunks[index] for index in self.scored_chunks(job.id))

    def results(self, job: str) -> Iterator[list[Entry]]:
        """Each scored chunk's entries, in input order."""
        for index in self.scored_chunks(job):
            if (data := self._files.read(f"jobs/{job}/results/{index}")) is None:
                raise _no_such(job)
            yield Reply.model_validate_json(data).entries

    def write_progress(self, job: str, tick: Tick) -> None:
        self._files.write(f"jobs/{job}/progress.json", tick.model_dump_json().encode())

    def progress(self, job: str) -> Tick | None:
        data = self._files.read(f"jobs/{job}/progress.json")
        return Tick.model_validate_json(data) if data else None

    def finish(self, job: str, outcome: Outcome) -> None:
        self._files.create(f"jobs/{job}/outcome.json", outcome.model_dump_json().encode())
        self._tidy(job)

    def is_finished(self, job: str) -> bool:
        return self._files.exists(f"jobs/{job}/outcome.json")

    def status(self, job: str) -> JobStatus | None:
        """None while the job is being uploaded."""
        if ending := self._endings.get(job):
            return ending
        begun = bool(self.tried(job))  # first, since an ending clears the tries
        if self.is_finished(job):
            return self._final_status(job)
        return "running" if begun else "queued" if self.exists(job) else None

    def require_unfinished(self, job: str) -> None:
        if self.is_finished(job):
            raise ConflictError(f"job {job} has ended")

    def outcome(self, job: str) -> Outcome | None:
        data = self._files.read(f"jobs/{job}/outcome.json")
        return Outcome.model_validate_json(data) if data else None

    def remove(self, job: str) -> None:
        for path in (f"jobs/{job}/job.json", f"active/{job}", f"jobs/{job}"):
            self._files.remove(path)

    def sweep(self, retention_seconds: float) -> None:
        """Remove expired jobs, and what killed processes left behind."""
        self._endings.clear()
        active = set(self._files.names("active"))
        for job in self.ids():
            age = time.time() - int(job[:12], 16) / 1000
            if age > _LONGEST_UPLOAD_SECONDS and not self.exists(job):
                self.remove(job)
            elif (job in active or age > retention_seconds) and (outcome := self.outcome(job)):
                expired = (now() - outcome.finished).total_seconds() > retention_seconds
                (self.remove if expired else self._tidy)(job)
        for digest in self._files.names("keys"):
            if not self._pointed_at(f"keys/{digest}"):
                self._files.remove(f"keys/{digest}")

    def _final_status(self, job: str) -> JobStatus | None:
        if outcome := self.outcome(job):
            self._endings[job] = outcome.status
        return self._endings.get(job)

    def _tidy(self, job: str) -> None:
        for path in (f"jobs/{job}/inputs", f"jobs/{job}/tries", f"active/{job}"):
            self._files.remove(path)

    def _pointed_at(self, path: str) -> str | None:
        job = (self._files.read(path) or b"").decode()
        return job if self.exists(job) else None

    def _read_submission(self, job: str) -> Submission:
        if (data := self._files.read(f"jobs/{job}/job.json")) is None:
            raise _no_such(job)
        submission = Submission.model_validate_json(data)
        if submission.format_version > FORMAT_VERSION:
            raise UnavailableError(f"job {job} was stored by a newer oodflow: upgrade to use it")
        return submission


def _key_path(idempotency_key: str) -> str:
    return f"keys/{hashlib.sha256(idempotency_key.encode()).hexdigest()}"


def _no_such(job: str) -> NotFoundError:
    return NotFoundError(f"there is no job {job[:64]!r}: it was never submitted, or its retention has passed")
