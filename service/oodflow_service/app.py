"""Putting the front end together, and running it."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import Depends, FastAPI
from fastapi.routing import iter_route_contexts
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline

from oodflow.errors import InputError
from oodflow_service import problems
from oodflow_service.middleware.access import AccessMiddleware
from oodflow_service.middleware.tracing import TracingMiddleware
from oodflow_service.middleware.unknown_parameters import refuse_unknown_parameters
from oodflow_service.monitoring.gauges import ServiceGauges
from oodflow_service.routes import detectors, history, inference, jobs, monitoring, page, review, score, submit
from oodflow_service.settings import ServiceSettings
from oodflow_service.state import AppState
from oodflow_worker import logs

_KEEP_ALIVE_SECONDS = 75
"""Longer than the idle time of common clients and load balancers, so that they close first and no request is cut."""
_SWITCH_SECONDS = 0.0002
"""The threads that feed the workers must not wait Python's usual 5 ms for a busy event loop, at every system call."""

log = logging.getLogger(__name__)


def create_app(state: AppState) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        state.scheduler.start()
        state.history.start()
        following = asyncio.create_task(state.live.follow_workers())
        yield
        following.cancel()
        await asyncio.to_thread(state.queue.close, state.drained_by)
        await asyncio.to_thread(state.history.close)

    app = FastAPIOffline(
        title="oodflow",
        summary="Tells whether an image is out of distribution.",
        version=version("oodflow"),
        lifespan=lifespan,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.service = state
    app.state.gauges = ServiceGauges(state)
    app.include_router(monitoring.health)
    # The dependency only puts the key into the API's description. The middleware checks it.
    keyed = [Depends(HTTPBearer(auto_error=False, description="Needed if the server has OODFLOW_API_KEY."))]
    strict = [Depends(refuse_unknown_parameters)]
    for router in (score.router, submit.router, jobs.router, detectors.router, history.router, monitoring.router):
        app.include_router(router, dependencies=keyed + strict, responses=problems.documented(401, 403, 422, 503))
    app.include_router(inference.router, dependencies=strict)
    app.include_router(review.router)
    page.install(app)
    list(iter_route_contexts(app.routes))  # FastAPI would otherwise build each router at its first request
    problems.install(app)
    app.add_middleware(AccessMiddleware, settings=state.settings)
    app.add_middleware(TracingMiddleware)
    return app


def run(settings: ServiceSettings) -> None:
    settings.check_access()
    listener = _listen(settings.host, settings.port)
    logs.configure(settings.log_format)
    sys.setswitchinterval(_SWITCH_SECONDS)
    state = AppState(settings)
    config = uvicorn.Config(
        create_app(state),
        log_config=None,
        access_log=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=round(settings.drain_seconds),
    )
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises them again once it has drained
        signal.signal(number, lambda *_: None)
    gc.freeze()  # or collections over the libraries' objects would show in the slowest requests
    log.info("serving on http://%s:%d", settings.host, settings.port)

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            state.drain()
            await super().shutdown(sockets)

    Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}:{port} ({error.strerror}): choose another --host or --port"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
