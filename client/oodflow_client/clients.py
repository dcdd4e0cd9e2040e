"""Carrying out the steps of an operation, while the caller blocks or awaits."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self

import httpx

from oodflow_client import batches, operations
from oodflow_client.answers import Result
from oodflow_client.files import Images
from oodflow_client.session import Done, Session, Steps

_Given = ParamSpec("_Given")
_PATIENCE_SECONDS = 60
_TIMEOUT = httpx.Timeout(300, connect=10)


class _Ended(NamedTuple):
    value: Any


def _next(steps: Steps[Any], outcome: Any) -> Any:
    try:
        return steps.throw(outcome) if isinstance(outcome, httpx.TransportError) else steps.send(outcome)
    except StopIteration as end:
        return _Ended(end.value)


def _blocking(
    operation: Callable[Concatenate[Session, _Given], Steps[Done]],
) -> Callable[Concatenate["Client", _Given], Done]:
    @wraps(operation)
    def method(client: "Client", /, *arguments: _Given.args, **options: _Given.kwargs) -> Any:
        (ended,) = client._run(operation(client._session, *arguments, **options))
        return ended.value

    return method


def _awaited(
    operation: Callable[Concatenate[Session, _Given], Steps[Done]],
) -> Callable[Concatenate["AsyncClient", _Given], Coroutine[Any, Any, Done]]:
    @wraps(operation)
    async def method(client: "AsyncClient", /, *arguments: _Given.args, **options: _Given.kwargs) -> Any:
        steps = await asyncio.to_thread(operation, client._session, *arguments, **options)
        (ended,) = [each async for each in client._run(steps)]
        return ended.value

    return method


class Client:
    """For the server at `url`. A call that finds it busy or restarting is tried again for up to `patience` seconds."""

    def __init__(self, url: str, api_key: str | None = None, *, patience: float = _PATIENCE_SECONDS) -> None:
        self._http = httpx.Client(timeout=_TIMEOUT)
        self._session = Session(self._http, url, api_key, patience)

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
        while not isinstance(step, _Ended):
            step, outcome = _next(steps, outcome), None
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

    def __init__(self, url: str, api_key: str | None = None, *, patience: float = _PATIENCE_SECONDS) -> None:
        self._http = httpx.AsyncClient(timeout=_TIMEOUT)
        self._session = Session(self._http, url, api_key, patience)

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
    metrics = _awaited(operations.metrics)
    alive = _awaited(operations.alive)
    ready = _awaited(operations.ready)

    def batch(self, detector: str, images: Images, *, alpha: float | None = None) -> AsyncIterator[Result]:
        """For `async for`."""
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
        while not isinstance(step, _Ended):
            # In a thread, since a step may read or encode files.
            step, outcome = await asyncio.to_thread(_next, steps, outcome), None
            if isinstance(step, httpx.Request):
                try:
                    outcome = await self._http.send(step)
                except httpx.TransportError as error:
                    outcome = error
            elif isinstance(step, float):
                await asyncio.sleep(step)
            else:
                yield step
