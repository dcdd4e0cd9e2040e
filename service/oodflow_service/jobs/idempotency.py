"""Telling the repeat of a request from another request that reuses its `Idempotency-Key`."""

import hashlib
import json
from typing import IO

from fastapi import Request

from oodflow.errors import ConflictError
from oodflow_service.bodies.uploads import Sent
from oodflow_worker.jobs.records import Submission


class RequestDigest:
    """A hash of a request's route, options and files. A form's boundary and the order of the options do not count."""

    def __init__(self, request: Request) -> None:
        options = sorted(request.query_params.multi_items(), key=lambda item: item[0])
        self._hash = hashlib.sha256(json.dumps([request.scope["path"], options]).encode())

    def add(self, sent: Sent, stream: IO[bytes]) -> None:
        content = hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
        stream.seek(0)
        self._hash.update(json.dumps([sent.field, sent.name, content]).encode())

    def hexdigest(self) -> str:
        return self._hash.hexdigest()


def require_repeat(first: Submission, repeat: Submission) -> None:
    """Jobs that earlier releases stored have no digest, so only their kind and detector can be compared."""
    same_work = first.detector == repeat.detector and first.kind == repeat.kind
    if not same_work or first.request_digest not in (None, repeat.request_digest):
        raise ConflictError(
            f"this Idempotency-Key belongs to the {first.kind} job {first.id} of {first.detector}, "
            "which has other files or options: use a new key for new work"
        )
