"""Calls that outlast a server's restarts and its backlog.

Each operation is written once, as a generator of steps: a request to send, seconds to pause, or a result to hand on.
`Client` and `AsyncClient` differ only in how they carry those out.
"""

import logging
import math
import random
import time
from collections.abc import Generator
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any, TypeVar

import httpx

from oodflow_client.answers import Json, Result
from oodflow_client.errors import ClientError, ProblemError, UnreachableError

Done = TypeVar("Done")
Steps = Generator[httpx.Request | float | Result, Any, Done]

_TRY_AGAIN = (429, 502, 503, 504)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0

log = logging.getLogger("oodflow_client")


class Session:
    def __init__(self, http: httpx.Client | httpx.AsyncClient, url: str, api_key: str | None, patience: float) -> None:
        try:
            http.base_url = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise ClientError(f"the URL must look like http://HOST:8000 ({error})") from error
        if http.base_url.scheme not in ("http", "https") or not http.base_url.host:
            raise ClientError(f"the URL must look like http://HOST:8000, not {url}")
        if api_key := (api_key or "").strip():  # one that was read from a file ends with a new line
            if not api_key.isprintable():
                raise ClientError("the API key holds a line break or another control character")
            http.headers["Authorization"] = f"Bearer {api_key}"
        self.patience, self._http, self._reached = patience, http, False

    def json(self, method: str, path: str, query: Json | None = None, **parts: Any) -> Steps[Json]:
        response = yield from self.call(method, path, query, **parts)
        try:
            return dict(response.json())
        except (ValueError, TypeError):
            raise ClientError(f"the answer is not JSON: is {self._address} an oodflow server?") from None

    def call(
        self, method: str, path: str, query: Json | None = None, patience: float | None = None, **parts: Any
    ) -> Steps[httpx.Response]:
        """Only for requests that are safe to repeat. A server that has never answered is taken for a wrong URL."""
        deadline = time.monotonic() + (self.patience if patience is None else patience)
        given = {name: value for name, value in (query or {}).items() if value is not None}
        for tries in count():
            pause = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(tries, 10))
            failure: ClientError
            try:
                response: httpx.Response = yield self._http.build_request(method, path, params=given, **parts)
            except httpx.TransportError as error:
                failure = UnreachableError(f"cannot reach {self._address} ({error or type(error).__name__})")
                if not self._reached:
                    raise failure from error
            else:
                self._reached = True
                if response.is_success:
                    break
                failure = _problem(response)
                if failure.status not in _TRY_AGAIN:
                    raise failure
                pause = max(_FIRST_PAUSE, failure.retry_after or pause)
            if time.monotonic() + pause > deadline:
                raise failure
            if not tries:
                log.info("Waiting, since %s", failure)
            yield pause * random.SystemRandom().uniform(1, 1.2)  # so that many cameras do not come back at once
        return response

    @property
    def _address(self) -> str:
        return str(self._http.base_url.copy_with(userinfo=b"")).rstrip("/")


def _problem(response: httpx.Response) -> ProblemError:
    status, title, detail = response.status_code, response.reason_phrase, "is this an oodflow server?"
    with suppress(ValueError, KeyError, TypeError):  # a proxy's page is no problem document
        detail = response.json()["detail"]
    return ProblemError(status, title, detail, _seconds(response.headers.get("retry-after", "")))


def _seconds(retry_after: str) -> float | None:
    with suppress(ValueError):
        return seconds if math.isfinite(seconds := float(retry_after)) else None
    with suppress(ValueError, TypeError):
        return (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
    return None
