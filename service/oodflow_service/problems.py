"""Errors of a whole request, as RFC 9457 problem documents, or as the Open Inference Protocol has them."""

import logging
import math
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from oodflow.errors import ConflictError, InputError, LimitError, NotFoundError, OodflowError
from oodflow_worker.logs import RateLimitedLog

MEDIA_TYPE = "application/problem+json"
_RETRY_SECONDS = 5
_CALLER_LEFT = 499
"""Nobody receives it, but logs and metrics count it."""

_limited_log = RateLimitedLog(logging.getLogger(__name__))


class BusyError(OodflowError):
    """The backlog is full."""

    def __init__(self, message: str, seconds: float = _RETRY_SECONDS) -> None:
        """`seconds` is how long it takes to have room again."""
        super().__init__(message)
        self.headers = {"Retry-After": str(math.ceil(seconds))}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


_STATUSES = ((LimitError, 413), (InputError, 422), (NotFoundError, 404), (ConflictError, 409), (BusyError, 429))


def problem(request: Request, status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    retry = {"Retry-After": str(_RETRY_SECONDS)} if status in (429, 503) else {}
    if request.scope["path"].startswith("/v2"):
        return JSONResponse({"error": detail}, 400 if status == 422 else status, {**retry, **(headers or {})})
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return JSONResponse(body.model_dump(), status, {**retry, **(headers or {})}, MEDIA_TYPE)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    return {status: {"description": HTTPStatus(status).phrase, "content": content} for status in statuses}


def install(app: FastAPI) -> None:
    @app.exception_handler(OodflowError)
    async def known(request: Request, error: OodflowError) -> JSONResponse:
        status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 503)
        return problem(request, status, str(error), error.headers if isinstance(error, BusyError) else None)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        return problem(
            request, 422, "; ".join(f"{' '.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        )

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> JSONResponse:
        return problem(request, error.status_code, error.detail, error.headers)

    @app.exception_handler(ClientDisconnect)
    async def gone(_: Request, error: ClientDisconnect) -> Response:
        return Response(status_code=_CALLER_LEFT)

    @app.exception_handler(OSError)
    async def storage(request: Request, error: OSError) -> JSONResponse:
        _limited_log.warning(f"storage failed: {error.strerror or error}")
        return problem(request, 503, f"the server cannot use its storage: {error.strerror or type(error).__name__}")

    @app.exception_handler(Exception)
    async def unforeseen(request: Request, error: Exception) -> JSONResponse:
        return problem(request, 500, "an error in oodflow itself; the server's log has the cause")
