"""Scoring on a server: any number of images as a series of jobs, or a camera's frames one by one.

A part's idempotency key is a hash of its content. So a second run finds the jobs of the first, and keeps no state.
"""

import hashlib
import json
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from urllib.parse import quote

from oodflow.errors import InputError, OodflowError, UnavailableError
from oodflow.images import clutter
from oodflow.images.data import Data
from oodflow.images.decode import decode
from oodflow.images.items import Item
from oodflow.images.limits import MEGABYTE
from oodflow.images.view import View
from oodflow.verdicts.conformal import check_alpha
from oodflow.verdicts.lines import Row
from oodflow_cli.client import Client, Refused
from oodflow_cli.terminal import note

_PART_IMAGES = 2000
_PART_BYTES = 64 * MEGABYTE
_JOBS_AHEAD = 4
_POLL_SECONDS = 0.2
_MOST_REFUSALS = 3
"""Of one file, by a server that is otherwise well."""
_REPORT_SECONDS = 10


@dataclass
class _Part:
    """Consecutive inputs: each one's name and time, with None if it goes to the server, or with why it cannot."""

    inputs: list[tuple[Row, str | None]] = field(default_factory=list)
    files: list[tuple[str, bytes]] = field(default_factory=list)
    size: int = 0
    job: str | None = None


class _OnServer:
    def __init__(self, url: str, api_key: str | None, detector: str, alpha: float | None) -> None:
        self._client = Client(url, api_key)
        found = self._client.call("GET", f"/v1/detectors/{quote(detector, safe='@')}").json()
        self._detector = f"{found['name']}@{found['version']}"
        self.alpha: float = found["alpha"] if alpha is None else check_alpha(alpha, found["images"]["calibration"])
        self.spaces: list[str] = found["spaces"]
        self.view = View(window=found.get("window"))


class LiveScorer(_OnServer):
    def __init__(
        self,
        url: str,
        api_key: str | None,
        detector: str,
        alpha: float | None,
        source: str | None,
        explain: bool,
        stopping: threading.Event,
        patient: bool,
    ) -> None:
        """It follows promotions. While the server cannot answer, a patient one waits, and any other drops the frame."""
        super().__init__(url, api_key, detector, alpha)
        self._route, self._stopping, self._patient = (
            f"/v1/detectors/{quote(detector, safe='@')}/score",
            stopping,
            patient,
        )
        self._options = {"explain": explain} | {
            key: value for key, value in (("alpha", alpha), ("source", source)) if value
        }

    def score(self, data: Data) -> Iterator[Row]:
        for item in data:
            yield self._one(item, data) | _label(item)

    def _one(self, item: Item, data: Data) -> Row:
        refusals = 0
        for tries in count(1):
            try:
                file = _picture_file(item, data)
                (row,) = self._client.call("POST", self._route, 0, content=file, params=self._options).json()["results"]
                return dict(row)
            except OodflowError as error:
                status = error.status if isinstance(error, Refused) else 422 if isinstance(error, InputError) else 503
                if status in (401, 403, 404):
                    raise
                refusals += isinstance(error, Refused) and status != 429 and self._ready()
                cause, hopeless = str(error), status in (413, 422) or refusals >= _MOST_REFUSALS
                if hopeless or self._stopping.wait(1) or not self._patient:
                    break
                if tries == 1:
                    note(f"{item.name} waits for the server: {error}")
        return {"error": cause}

    def _ready(self) -> bool:
        with suppress(OodflowError):
            return self._client.call("GET", "/readyz", 0).is_success
        return False


class RemoteScorer(_OnServer):
    _resumed = False

    def score(self, data: Data) -> Iterator[Row]:
        submitted: deque[_Part] = deque()
        for part in _parts(data):
            part.job = self._submit(part.files) if part.files else None
            part.files = []
            submitted.append(part)
            if len(submitted) >= _JOBS_AHEAD:
                yield from self._collect(submitted.popleft())
        for part in submitted:
            yield from self._collect(part)

    def _submit(self, files: list[tuple[str, bytes]]) -> str:
        digest = hashlib.sha256(f"{self._detector} {self.alpha}".encode())
        for name, data in files:
            digest.update(f"{name} {len(data)} ".encode() + data)
        attempts = count()
        while True:
            key = f"{digest.hexdigest()}-{next(attempts)}"
            try:
                job = self._post(key, [])  # a known key is answered without a body
            except Refused as refusal:
                if refusal.status != 422:
                    raise
                return str(self._post(key, files)["id"])
            if job["status"] not in ("failed", "cancelled"):
                if not self._resumed:
                    self._resumed = True
                    note("Resuming: the server already has some of these images.")
                return str(job["id"])

    def _post(self, key: str, files: list[tuple[str, bytes]]) -> Row:
        answer: Row = self._client.call(
            "POST",
            f"/v1/detectors/{self._detector}/jobs",
            params={"alpha": self.alpha},
            headers={"Idempotency-Key": key},
            files=[("files", file) for file in files] or None,
        ).json()
        return answer

    def _collect(self, part: _Part) -> Iterator[Row]:
        results = iter(self._results(part.job) if part.job else [])
        for label, error in part.inputs:
            yield label | {"error": error} if error else json.loads(next(results)) | label

    def _results(self, job_id: str) -> list[bytes]:
        reported = time.monotonic()
        while (job := self._client.call("GET", f"/v1/jobs/{job_id}").json())["status"] in ("queued", "running"):
            if time.monotonic() - reported > _REPORT_SECONDS:
                reported = time.monotonic()
                note(f"job {job_id} is {job['status']}: {job['progress']['done']} of {job['progress']['total']}")
            time.sleep(_POLL_SECONDS)
        if job["status"] != "succeeded":
            raise UnavailableError(f"job {job_id}: {job.get('error', job['status'])}; run this again to resume")
        return self._client.call("GET", f"/v1/jobs/{job_id}/results").content.splitlines()


def _parts(data: Data) -> Iterator[_Part]:
    part = _Part()
    for item in data:
        try:
            file = _picture_file(item, data)
        except InputError as error:
            part.inputs.append((_label(item), str(error)))
        else:
            part.inputs.append((_label(item), None))
            part.files.append((item.name.rpartition("/")[2][-200:], file))
            part.size += len(file)
        if len(part.inputs) >= _PART_IMAGES or part.size >= _PART_BYTES:
            yield part
            part = _Part()
    yield part


def _label(item: Item) -> Row:
    return {"filename": item.name} | ({} if item.time is None else {"time": item.time})


def _picture_file(item: Item, data: Data) -> bytes:
    """The server would unpack an archive that is named like a picture, and give several results for one input."""
    file = item.file_bytes()
    if not clutter.is_picture(file[: clutter.HEAD_BYTES]):
        decode(file, data.limits)
    return file
