"""The application state: what the routes work with, made once from the settings."""

import time
from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request

from oodflow.inputs.formats.multiframe import FrameSampling
from oodflow.store import Opened, Store
from oodflow_service.history.facade import History
from oodflow_service.jobs import views as job_views
from oodflow_service.jobs.tables import Tables
from oodflow_service.live.coalescing import Coalescer
from oodflow_service.live.dispatcher import LiveScorer
from oodflow_service.middleware.access import require_admin
from oodflow_service.monitoring.timeouts import TimeoutWithFallback
from oodflow_service.parsing.pool import ParserPool
from oodflow_service.schemas import Job
from oodflow_service.settings import ServiceSettings
from oodflow_worker.jobs.scheduler import Scheduler
from oodflow_worker.jobs.store import JobStore
from oodflow_worker.queues.base import TaskQueue
from oodflow_worker.queues.embedded import EmbeddedQueue
from oodflow_worker.queues.redis_queue import RedisQueue

_HOUR = 3600


class AppState:
    def __init__(self, settings: ServiceSettings) -> None:
        self.settings = settings
        self.store = Store(settings.store)
        self.jobs = JobStore(settings.store)
        self.history = History(settings, self.store, self.jobs)
        self.tables = Tables(self.jobs)
        self.open_detector = Coalescer[str, None, Opened](lambda detector, _: self.store.open(detector))
        url = settings.redis_url
        self.queue: TaskQueue = RedisQueue(url, settings.allow_persistent_redis) if url else EmbeddedQueue(settings)
        self.live_workers = TimeoutWithFallback(lambda: self.queue.workers("live"), 0)
        self.live = LiveScorer(self.queue, settings)
        self.scheduler = Scheduler(self.jobs, self.queue, settings.retention_hours * _HOUR)
        self.uploading_jobs = 0
        self.drained_by = 0.0
        self.live_parsers = ParserPool(settings.max_parser_mb, settings.stall_seconds)
        # Unpacking an archive can hold a parser for minutes, so jobs must not share those of score requests.
        self.job_parsers = ParserPool(settings.max_parser_mb, 4 * settings.stall_seconds)

    def job(self, job: str) -> Job:
        return job_views.view(self.jobs, job, self.settings.retention_hours)

    def drain(self) -> None:
        """Requests and the task in hand share one deadline."""
        self.drained_by = time.monotonic() + self.settings.drain_seconds
        self.scheduler.stop()
        self.queue.drain()


async def _state(request: Request) -> AppState:
    state: AppState = request.app.state.service
    return state


State = Annotated[AppState, Depends(_state)]


async def _admin(request: Request, state: State) -> None:
    require_admin(request, state.settings)


ADMIN = [Depends(_admin)]
DetectorPath = Annotated[str, Path(description="`name` for the current version, or `name@3`.", examples=["demo"])]
AlphaQuery = Annotated[
    float | None, Query(gt=0, lt=1, description="The false-alarm rate. The default is the detector's, usually 0.01.")
]
SOURCE_RULE: dict[str, Any] = {"max_length": 100, "pattern": r"^[^\x00-\x1f\x7f]*$"}
SourceQuery = Annotated[str | None, Query(**SOURCE_RULE, description="A camera's name, for the history and for drift.")]
FilenameQuery = Annotated[str | None, Query(max_length=1024, description="The name of a raw body, for its result.")]
EveryQuery = Annotated[int | None, Query(ge=1, description="Take each Nth frame of a video.")]
FpsQuery = Annotated[float | None, Query(gt=0, description="Take this many frames a second of a video.")]
StartQuery = Annotated[float | None, Query(ge=0, description="Take a video from this time on, in seconds.")]
EndQuery = Annotated[float | None, Query(gt=0, description="Take a video up to this time, in seconds.")]


async def _sampling(
    every: EveryQuery = None, fps: FpsQuery = None, start: StartQuery = None, end: EndQuery = None
) -> FrameSampling:
    return FrameSampling(every, fps, start=start, end=end)


SamplingQuery = Annotated[FrameSampling, Depends(_sampling)]
