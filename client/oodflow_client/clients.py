"""The two clients. Each carries out the steps of an operation: one while its caller blocks, and one under asyncio."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self

import httpx

from oodflow_client import batches, operations
from oodflow_client import history as past
from oodflow_client.answers import Result
from oodflow_client.files import Images
from oodflow_client.privacy import Anonymiser, UploadFilter
from oodflow_client.session import Answer, Session, Steps

_Parameters = ParamSpec("_Parameters")
_PATIENCE_SECONDS = 60
_TIMEOUT = httpx.Timeout(300, connect=10)


class _Returned(NamedTuple):
    value: Any


def _advance(steps: Steps[Any], outcome: Any) -> Any:
    """Give an operation the outcome of its last step, and get its next step or what it returns."""
    try:
        return steps.throw(outcome) if isinstance(outcome, httpx.TransportError) else steps.send(outcome)
    except StopIteration as end:
        return _Returned(end.value)


def _blocking(
    operation: Callable[Concatenate[Session, _Parameters], Steps[Answer]],
) -> Callable[Concatenate["Client", _Parameters], Answer]:
    @wraps(operation)
    def method(client: "Client", /, *arguments: _Parameters.args, **options: _Parameters.kwargs) -> Any:
        (returned,) = client._run(operation(client._session, *arguments, **options))
        return returned.value

    return method


def _awaited(
    operation: Callable[Concatenate[Session, _Parameters], Steps[Answer]],
) -> Callable[Concatenate["AsyncClient", _Parameters], Coroutine[Any, Any, Answer]]:
    @wraps(operation)
    async def method(client: "AsyncClient", /, *arguments: _Parameters.args, **options: _Parameters.kwargs) -> Any:
        steps = operation(client._session, *arguments, **options)
        (returned,) = [each async for each in client._run(steps)]
        return returned.value

    return method


class Client:
    """A client of the server at `url`.

    A call that finds the server busy or restarting is tried again for up to `patience` seconds. Only images, videos
    and arrays are sent. A DICOM file is refused, unless `anonymise_dicom` turns the open file into the bytes to send,
    or `send_dicom_headers` allows it whole.
    """

    def __init__(
        self,
        url: str,
        api_key: str | None = None,
        *,
        patience: float = _PATIENCE_SECONDS,
        anonymise_dicom: Anonymiser | None = None,
        send_dicom_headers: bool = False,
    ) -> None:
        self._http = httpx.Client(timeout=_TIMEOUT)
        self._session = Session(self._http, url, api_key, patience, UploadFilter(send_dicom_headers, anonymise_dicom))

    score = _blocking(operations.score)
    submit = _blocking(operations.submit)
    fit = _blocking(operations.fit)
    teach = _blocking(operations.teach)
    job = _blocking(operations.job)
    wait = _blocking(operations.wait)
    cancel = _blocking(operations.cancel)
    jobs = _blocking(operations.jobs)
    results = _blocking(operations.results)
    results_csv = _blocking(operations.results_csv)
    detectors = _blocking(operations.detectors)
    detector = _blocking(operations.detector)
    promote = _blocking(operations.promote)
    delete = _blocking(operations.delete)
    drift = _blocking(operations.drift)
    flagged = _blocking(operations.flagged)
    history = _blocking(past.history)
    answer = _blocking(past.answer)
    events = _blocking(past.events)
    changes = _blocking(past.changes)
    sources = _blocking(past.sources)
    retire_source = _blocking(past.retire_source)
    metrics = _blocking(operations.metrics)
    alive = _blocking(operations.alive)
    ready = _blocking(operations.ready)

    def batch(self, detector: str, images: Images, *, alpha: float | None = None) -> Iterator[Result]:
        """Score any number of images as jobs, in order. After an interruption, the same call resumes."""
        steps = batches.batch(self._session, detector, images, alpha=alpha)
        return (each for each in self._run(steps) if isinstance(each, Result))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, steps: Steps[Any]) -> Iterator[Any]:
        step: Any = None
        outcome: Any = None
        while not isinstance(step, _Returned):
            step = _advance(steps, outcome)
            outcome = None
            if isinstance(step, httpx.Request):
                try:
                    outcome = self._http.send(step)
                except httpx.TransportError as error:
                    outcome = error
            elif isinstance(step, float):
                time.sleep(step)
            else:
                yield step


class AsyncClient:
    """The methods of `Client`, to be awaited under asyncio."""

    def __init__(
        self,
        url: str,
        api_key: str | None = None,
        *,
        patience: float = _PATIENCE_SECONDS,
        anonymise_dicom: Anonymiser | None = None,
        send_dicom_headers: bool = False,
    ) -> None:
        self._http = httpx.AsyncClient(timeout=_TIMEOUT)
        self._session = Session(self._http, url, api_key, patience, UploadFilter(send_dicom_headers, anonymise_dicom))

    score = _awaited(operations.score)
    submit = _awaited(operations.submit)
    fit = _awaited(operations.fit)
    teach = _awaited(operations.teach)
    job = _awaited(operations.job)
    wait = _awaited(operations.wait)
    cancel = _awaited(operations.cancel)
    jobs = _awaited(operations.jobs)
    results = _awaited(operations.results)
    results_csv = _awaited(operations.results_csv)
    detectors = _awaited(operations.detectors)
    detector = _awaited(operations.detector)
    promote = _awaited(operations.promote)
    delete = _awaited(operations.delete)
    drift = _awaited(operations.drift)
    flagged = _awaited(operations.flagged)
    history = _awaited(past.history)
    answer = _awaited(past.answer)
    events = _awaited(past.events)
    changes = _awaited(past.changes)
    sources = _awaited(past.sources)
    retire_source = _awaited(past.retire_source)
    metrics = _awaited(operations.metrics)
    alive = _awaited(operations.alive)
    ready = _awaited(operations.ready)

    def batch(self, detector: str, images: Images, *, alpha: float | None = None) -> AsyncIterator[Result]:
        """As `Client.batch`, to be read with `async for`."""
        steps = batches.batch(self._session, detector, images, alpha=alpha)
        return (each async for each in self._run(steps) if isinstance(each, Result))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _run(self, steps: Steps[Any]) -> AsyncIterator[Any]:
        step: Any = None
        outcome: Any = None
        while not isinstance(step, _Returned):
            # In a thread, since a step may read or encode files.
            step = await asyncio.to_thread(_advance, steps, outcome)
            outcome = None
            if isinstance(step, httpx.Request):
                try:
                    outcome = await self._http.send(step)
                except httpx.TransportError as error:
                    outcome = error
            elif isinstance(step, float):
                await asyncio.sleep(step)
            else:
                yield step
