"""Requests that outlast a server's restarts and its backlog.

Each operation is written once, as a generator of steps: a request to send, seconds to pause, or a result to hand on.
`Client` and `AsyncClient` differ only in how they carry those out.
"""

import logging
import math
import time
from collections.abc import Generator
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx

from oodflow_client import retries
from oodflow_client.answers import Json, Result
from oodflow_client.errors import ClientError, ProblemError, UnreachableError
from oodflow_client.privacy import UploadFilter

Answer = TypeVar("Answer")
Steps = Generator[httpx.Request | float | Result, Any, Answer]

log = logging.getLogger("oodflow_client")


class Session:
    """The address, key and policies that the operations of one client share."""

    def __init__(
        self,
        http: httpx.Client | httpx.AsyncClient,
        url: str,
        api_key: str | None,
        patience: float,
        upload_filter: UploadFilter,
    ) -> None:
        http.base_url = _checked_url(url)
        api_key = (api_key or "").strip()  # one that was read from a file ends with a new line
        if not api_key.isprintable():
            raise ClientError("the API key holds a line break or another control character")
        if api_key:
            http.headers["Authorization"] = f"Bearer {api_key}"
        self.upload_filter = upload_filter
        self._patience = patience
        self._http = http
        self._has_answered = False

    def json(self, method: str, path: str, query: Json | None = None, **options: Any) -> Steps[Json]:
        """As `call`, for an answer that is a JSON object."""
        response = yield from self.call(method, path, query, **options)
        try:
            return dict(response.json())
        except (ValueError, TypeError):
            raise ClientError(f"the answer is not JSON: is {self._address} an oodflow server?") from None

    def call(
        self, method: str, path: str, query: Json | None = None, *, outwait_backlog: bool = False, **body: Any
    ) -> Steps[httpx.Response]:
        """Send a request that is safe to repeat, until it succeeds or the patience is spent.

        With `outwait_backlog`, a busy server costs no patience. A server that has never answered is taken for a
        wrong URL.
        """
        deadline = time.monotonic() + self._patience
        retry = 0
        while True:
            try:
                return (yield from self.call_once(method, path, query, **body))
            except ClientError as failure:
                if not (retries.is_transient(failure) and self._has_answered):
                    raise
                pause = retries.pause(failure, retry)
                if outwait_backlog and retries.is_busy(failure):
                    deadline = time.monotonic() + pause + self._patience
                elif time.monotonic() + pause > deadline:
                    raise
                if retry == 0:
                    log.info("Waiting, since %s", failure)
            yield pause
            retry += 1

    def call_once(self, method: str, path: str, query: Json | None = None, **body: Any) -> Steps[httpx.Response]:
        """Send a request once. Parameters that are None are left out."""
        parameters = {name: value for name, value in (query or {}).items() if value is not None}
        try:
            response: httpx.Response = yield self._http.build_request(method, path, params=parameters, **body)
        except httpx.TransportError as error:
            raise UnreachableError(f"cannot reach {self._address} ({error or type(error).__name__})") from error
        self._has_answered = True
        if not response.is_success:
            raise _problem(response)
        return response

    @property
    def _address(self) -> str:
        return str(self._http.base_url.copy_with(userinfo=b"")).rstrip("/")


def _checked_url(url: str) -> httpx.URL:
    """The message does not quote the URL, which may hold a password."""
    with suppress(httpx.InvalidURL):
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host:
            return parsed
    raise ClientError("the URL must look like http://HOST:8000")


def _problem(response: httpx.Response) -> ProblemError:
    detail = "is this an oodflow server?"
    with suppress(ValueError, KeyError, TypeError):  # a proxy's page is no problem document
        detail = response.json()["detail"]
    retry_after = _seconds(response.headers.get("retry-after", ""))
    return ProblemError(response.status_code, response.reason_phrase, detail, retry_after)


def _seconds(retry_after: str) -> float | None:
    """The value of a `Retry-After` header, which is a number of seconds or a date."""
    with suppress(ValueError):
        seconds = float(retry_after)
        return seconds if math.isfinite(seconds) else None
    with suppress(ValueError, TypeError):
        return (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
    return None
