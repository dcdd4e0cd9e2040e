"""Calls to an oodflow server that outlast its restarts and its backlog."""

import time
from typing import Any

import httpx

from oodflow.errors import InputError, OodflowError, UnavailableError

_PATIENCE_SECONDS = 120
_TRY_AGAIN = (429, 502, 503, 504)


class Refused(OodflowError):
    def __init__(self, response: httpx.Response) -> None:
        is_problem = response.headers.get("content-type") == "application/problem+json"
        detail = response.json()["detail"] if is_problem else f"is {response.url} an oodflow server?"
        hint = " (here: --api-key or OODFLOW_API_KEY)" if response.status_code == 401 else ""
        super().__init__(f"the server answered {response.status_code}: {detail}{hint}")
        self.status = response.status_code


class Client:
    def __init__(self, url: str, api_key: str | None) -> None:
        self._url = url
        self._reached = False
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        try:
            self._http = httpx.Client(base_url=url, headers=headers, timeout=300)
        except httpx.InvalidURL as error:
            raise InputError(f"--url must look like http://HOST:8000 ({error})") from error
        if self._http.base_url.scheme not in ("http", "https"):
            raise InputError(f"--url must look like http://HOST:8000, not {url}")

    def call(self, method: str, path: str, patience: float = _PATIENCE_SECONDS, **arguments: Any) -> httpx.Response:
        """Only for requests that are safe to repeat. The first is tried once, since a failure then is a wrong URL."""
        deadline = time.monotonic() + patience
        while True:
            try:
                response = self._http.request(method, path, **arguments)
            except httpx.TransportError as error:
                if not self._reached or time.monotonic() >= deadline:
                    remedy = "run this again to resume" if self._reached else "check --url, and that the server runs"
                    raise UnavailableError(f"cannot reach {self._url} ({error}): {remedy}") from error
                time.sleep(1)
                continue
            if response.is_success and "x-request-id" in response.headers:
                self._reached = True
                return response
            if response.status_code == 429:  # a backlog moves, however slowly
                deadline = time.monotonic() + patience
            if not self._reached or response.status_code not in _TRY_AGAIN or time.monotonic() >= deadline:
                raise Refused(response)
            time.sleep(2)
