"""An id, a log line and a latency figure for every request."""

import logging
import re
import time
import uuid

from prometheus_client import Histogram
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oodflow_worker import logs
from oodflow_worker.metrics import SECONDS

_USABLE_ID = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_METHODS = ("GET", "POST", "PUT", "DELETE")
_QUIET = ("/healthz", "/readyz", "/metrics", "/v2/health/live", "/v2/health/ready")
_LATENCY = Histogram(
    "oodflow_request_duration_seconds", "Time to answer a request.", ["method", "route", "status"], buckets=SECONDS
)

log = logging.getLogger(__name__)


class TracingMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        given = Headers(scope=scope).get("x-request-id", "")
        request_id = given if _USABLE_ID.fullmatch(given) else uuid.uuid4().hex[:16]
        logs.request_id.set(request_id)
        started = time.perf_counter()
        status = 500

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update({"X-Request-ID": request_id, "X-Content-Type-Options": "nosniff"})
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        finally:
            seconds = time.perf_counter() - started
            method = scope["method"] if scope["method"] in _METHODS else "other"
            route = getattr(scope.get("route"), "path", "other")
            _LATENCY.labels(method, route, status).observe(seconds)
            if route not in _QUIET:
                fields = {"method": method, "route": route, "status": status, "seconds": round(seconds, 4)}
                log.info("%s %r %d", method, scope["path"], status, extra=fields)
