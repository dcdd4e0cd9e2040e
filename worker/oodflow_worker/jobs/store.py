"""Jobs as files. See docs/storage.md for the layout."""

import errno
import hashlib
import re
import secrets
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import IO, Any, TypeVar

from pydantic import BaseModel, RootModel, ValidationError

from oodflow.errors import ConflictError, DamagedError, NotFoundError, UnavailableError
from oodflow.storage import job_index
from oodflow.storage.files import Files
from oodflow_worker.jobs.records import FORMAT_VERSION, JobStatus, Outcome, Submission, now
from oodflow_worker.messages import Entry, Images, ProgressReport, Reply, Upload, header_of

_ID = re.compile(r"[0-9a-f]{32}")
_LONGEST_UPLOAD_SECONDS = 24 * 3600
_Stored = TypeVar("_Stored", bound=BaseModel)


class NewerFormatError(UnavailableError):
    """A newer oodflow that shares the store can still run the job."""


class _Format(BaseModel):
    format_version: int = 1


_Names = RootModel[list[str]]


def new_id() -> str:
    """A job's id. It starts with the time, so that ids sort by age."""
    return f"{time.time_ns() // 1_000_000:012x}{secrets.token_hex(10)}"


class JobStore:
    def __init__(self, url: str) -> None:
        self.url = url
        self._files = Files(url)
        self._endings: dict[str, JobStatus] = {}

    def write_chunk(self, job: str, index: int, uploads: list[Upload]) -> None:
        self._files.write(f"jobs/{job}/inputs/{index}", Images().packed(uploads))

    def write_multiframe(self, job: str, index: int, file: IO[bytes]) -> str:
        """Store a video or a stack, and tell where."""
        file.seek(0)
        path = f"jobs/{job}/inputs/multiframe-{index}"
        self._files.write(path, file)
        return path

    def write_skipped(self, job: str, count_so_far: int, names: list[str]) -> None:
        self._files.write(f"jobs/{job}/skipped/{count_so_far:012}", _Names(names).model_dump_json().encode())

    def skipped(self, job: Submission) -> Iterator[str]:
        """The names of the skipped files. Those whose names were not kept are numbered."""
        yield from job.skipped_files
        named = len(job.skipped_files)
        for file in self._files.names(f"jobs/{job.id}/skipped"):
            with suppress(ValidationError):
                names = _Names.model_validate_json(self._files.read(f"jobs/{job.id}/skipped/{file}") or b"").root
                named += len(names)
                yield from names
        yield from (f"skipped#{number}" for number in range(named, job.skipped))

    def write_mask(self, job: str, mask: bytes) -> None:
        self._files.write(f"jobs/{job}/inputs/mask", mask)

    def mask(self, job: str) -> bytes | None:
        return self._files.read(f"jobs/{job}/inputs/mask")

    def submit(self, submission: Submission, idempotency_key: str | None) -> str:
        """Make the job exist and return its id, or that of a job which took the key first."""
        job_index.add(self._files, submission.id)
        self._files.write(f"jobs/{submission.id}/job.json", submission.model_dump_json().encode())
        if idempotency_key and not self._files.create(_key_path(idempotency_key), submission.id.encode()):
            first = self.for_key(idempotency_key)
            if first:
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
        data = self._files.read(f"jobs/{job}/job.json") if _ID.fullmatch(job) else None
        if data is None:
            raise _no_such(job)
        return _submission(job, data)

    def unfinished(self) -> list[Submission]:
        """The jobs that are queued or running, without those that cannot be read."""
        found = []
        for job in job_index.listed(self._files):
            with suppress(NotFoundError, UnavailableError):
                found += [] if self.is_finished(job) else [self.submission(job)]
        return found

    def chunk(self, job: Submission, index: int) -> list[Upload]:
        """The images of a chunk. If it is damaged, each of them has an error."""
        data = self._files.read(f"jobs/{job.id}/inputs/{index}")
        if data is None:
            self.require_unfinished(job.id)
        with suppress(ValueError):
            _, uploads = Images.unpacked(data or b"")
            if len(uploads) == job.chunks[index]:
                return uploads
        names = _positions(job, index)
        with suppress(ValueError):
            stored = header_of(Images, data or b"").names
            names = stored if len(stored) == len(names) else names
        return [Upload(name, error="its copy in the store is damaged: submit it again") for name in names]

    def checkpoints(self, job: str) -> str:
        return f"{self.url.rstrip('/')}/jobs/{job}/checkpoints"

    def keep_version(self, job: str, version: int) -> bool:
        """Tell whether this is the first version staged for the job, and so the one to publish."""
        path = f"jobs/{job}/tries/version"
        if self._files.exists(path) and not self.version(job):
            self._files.remove(path)
        return self._files.create(path, str(version).encode())

    def forget_version(self, job: str) -> None:
        self._files.remove(f"jobs/{job}/tries/version")

    def version(self, job: str) -> int:
        """The version that is staged for the job, or 0."""
        return self._number(f"jobs/{job}/tries/version")

    def count_try(self, job: str, step: str, change: int = 1) -> int:
        tries = self._number(f"jobs/{job}/tries/{step}") + change
        self._files.write(f"jobs/{job}/tries/{step}", str(tries).encode())
        return tries

    def seconds_stuck(self, job: str) -> float:
        """The seconds since this was first asked with no more chunks scored than now."""
        path = f"jobs/{job}/tries/stuck-at-{len(self.scored_chunks(job))}"
        since = self._number(path)
        if not since:
            since = int(time.time())
            self._files.write(path, str(since).encode())
        return time.time() - since

    def tried(self, job: str) -> set[str]:
        return set(self._files.names(f"jobs/{job}/tries"))

    def write_results(self, job: str, index: int, entries: list[Entry]) -> bool:
        """Store a chunk's results, and tell whether these were the first."""
        if self.has_results(job, index):
            return False
        data = Reply(entries=entries).model_dump_json(exclude_defaults=True).encode()
        return self._files.create(f"jobs/{job}/results/{index}", data)

    def has_results(self, job: str, index: int) -> bool:
        return self._files.exists(f"jobs/{job}/results/{index}")

    def scored_chunks(self, job: str) -> list[int]:
        return sorted(int(name) for name in self._files.names(f"jobs/{job}/results") if name.isdecimal())

    def scored_images(self, job: Submission) -> int:
        return sum(job.chunks[index] for index in self.scored_chunks(job.id))

    def result(self, job: Submission, index: int, position: int) -> dict[str, Any]:
        """The result of one image of a chunk."""
        data = self._files.read(f"jobs/{job.id}/results/{index}")
        if data is None:
            raise NotFoundError("this batch has not scored that image")
        return _parsed(Reply, data, job.id, f"results/{index}").entries[position].result

    def results(self, job: Submission) -> Iterator[list[Entry]]:
        """Each scored chunk's entries, in input order."""
        for index in self.scored_chunks(job.id):
            path = f"jobs/{job.id}/results/{index}"
            data = self._files.read(path)
            if data is None:
                raise _no_such(job.id)
            try:
                yield _parsed(Reply, data, job.id, f"results/{index}").entries
            except DamagedError as error:
                if not self.is_finished(job.id):  # its images are still there
                    self._files.remove(path)
                    raise UnavailableError(f"{error}, so that chunk is scored again") from None
                yield [Entry.failed(name, str(error)) for name in _positions(job, index)]

    def write_progress(self, job: str, tick: ProgressReport) -> None:
        self._files.write(f"jobs/{job}/progress.json", tick.model_dump_json().encode())

    def progress(self, job: str) -> ProgressReport | None:
        with suppress(ValidationError):
            return ProgressReport.model_validate_json(self._files.read(f"jobs/{job}/progress.json") or b"")
        return None

    def finish(self, job: str, outcome: Outcome) -> None:
        path = f"jobs/{job}/outcome.json"
        data = outcome.model_dump_json().encode()
        try:
            self._files.create(path, data)
        except OSError as error:
            if outcome.status != "cancelled" or error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            self._free_space(job)
            self._files.create(path, data)
        self.tidy(job)

    def tidy(self, job: str) -> None:
        """Remove what an ended job no longer needs."""
        kept = False
        with suppress(NotFoundError, UnavailableError):
            kept = self.submission(job).keep_images
        if not kept:
            self._free_space(job)
        self._files.remove(f"jobs/{job}/tries")
        job_index.remove(self._files, job)

    def is_finished(self, job: str) -> bool:
        return self._files.exists(f"jobs/{job}/outcome.json")

    def status(self, job: str) -> JobStatus:
        begun = bool(self.tried(job))  # first, since an ending clears the tries
        outcome = self.outcome(job)
        if outcome:
            return outcome.status
        return "running" if begun else "queued"

    def census(self) -> Counter[str]:
        """How many jobs have each status, or are damaged. A job that has ended is read only once."""
        counts = Counter[str]()
        endings: dict[str, JobStatus] = {}
        for job in self.ids():
            try:
                status = self._endings.get(job) or self.status(self.submission(job).id)
            except NotFoundError:  # still uploading
                continue
            except UnavailableError:
                counts["damaged"] += 1
                continue
            counts[status] += 1
            if status not in ("queued", "running"):
                endings[job] = status
        self._endings = endings
        return counts

    def require_unfinished(self, job: str) -> None:
        if self.is_finished(job) or not self.exists(job):
            raise ConflictError(f"job {job} has ended")

    def outcome(self, job: str) -> Outcome | None:
        data = self._files.read(f"jobs/{job}/outcome.json")
        return None if data is None else _parsed(Outcome, data, job, "outcome.json")

    def remove(self, job: str) -> None:
        self._files.remove(f"jobs/{job}/job.json")
        job_index.remove(self._files, job)
        self._files.remove(f"jobs/{job}")

    def sweep(self, retention_seconds: float) -> None:
        """Remove expired jobs and what killed processes left behind, and put unfinished jobs back into the index."""
        active = set(job_index.listed(self._files))
        for job in self.ids():
            if job not in active and not self.is_finished(job) and self.exists(job):
                job_index.add(self._files, job)
            age = (now() - created(job)).total_seconds()
            if age > _LONGEST_UPLOAD_SECONDS and not self.exists(job):
                self.remove(job)
            elif job in active or age > retention_seconds:
                with suppress(NotFoundError, NewerFormatError):
                    self._expire(job, retention_seconds)
        for digest in self._files.names("keys"):
            if not self._pointed_at(f"keys/{digest}"):
                self._files.remove(f"keys/{digest}")

    def _expire(self, job: str, retention_seconds: float) -> None:
        try:
            outcome = self.outcome(self.submission(job).id)
        except DamagedError:
            if self._files.idle_seconds(f"jobs/{job}") > retention_seconds:
                self.remove(job)
            return
        if outcome:
            expired = (now() - outcome.finished).total_seconds() > retention_seconds
            (self.remove if expired else self.tidy)(job)

    def _free_space(self, job: str) -> None:
        for folder in ("checkpoints", "inputs"):
            self._files.remove(f"jobs/{job}/{folder}")

    def _pointed_at(self, path: str) -> str | None:
        job = (self._files.read(path) or b"").decode(errors="replace")
        return job if self.exists(job) else None

    def _number(self, path: str) -> int:
        """A count that is missing or damaged starts again."""
        digits = (self._files.read(path) or b"").partition(b".")[0]
        return int(digits) if digits.isdigit() else 0


def created(job: str) -> datetime:
    return datetime.fromtimestamp(int(job[:12], 16) / 1000, UTC)


@lru_cache(maxsize=256)
def _submission(job: str, data: bytes) -> Submission:
    if _parsed(_Format, data, job, "job.json").format_version > FORMAT_VERSION:
        raise NewerFormatError(f"job {job} was stored by a newer oodflow: upgrade to use it")
    return _parsed(Submission, data, job, "job.json")


def _parsed(kind: type[_Stored], data: bytes, job: str, file: str) -> _Stored:
    try:
        return kind.model_validate_json(data)
    except ValidationError as error:
        raise DamagedError(f"the {file} of job {job} is damaged ({error.errors()[0]['msg']})") from None


def _positions(job: Submission, index: int) -> list[str]:
    """Names for a chunk's images, where their own are lost."""
    first = sum(job.chunks[:index])
    return [f"#{position}" for position in range(first, first + job.chunks[index])]


def _key_path(idempotency_key: str) -> str:
    return f"keys/{hashlib.sha256(idempotency_key.encode()).hexdigest()}"


def _no_such(job: str) -> NotFoundError:
    return NotFoundError(f"there is no job {job[:64]!r}: it was never submitted, was erased, or has expired")
