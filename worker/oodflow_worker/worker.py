"""`oodflow worker`: serve the lanes from Redis until told to stop."""

import logging
import signal
import threading
import time

from prometheus_client import start_http_server

from oodflow.errors import InputError
from oodflow_worker import logs
from oodflow_worker.queues import redis_keys
from oodflow_worker.queues.rq_consumer import Consumer
from oodflow_worker.runner import Runner
from oodflow_worker.settings import LANES, WorkerSettings

log = logging.getLogger(__name__)


def run(settings: WorkerSettings) -> None:
    if not settings.redis_url:
        raise InputError("a worker needs --redis-url; without Redis, oodflow serve runs a worker of its own")
    with redis_keys.reaching_redis():
        redis_keys.connect(settings.redis_url).ping()
    logs.configure(settings.log_format)
    if settings.metrics_port:
        _serve_metrics(settings.metrics_host, settings.metrics_port)

    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    runners = [Runner(settings, lane) for lane in LANES if settings.lane in (None, lane)]
    try:
        for runner in runners:
            runner.warm_up()
        _consume(settings.redis_url, runners, stopping, settings.drain_seconds)
    finally:
        for runner in runners:
            runner.supervisor.stop()


def _consume(redis_url: str, runners: list[Runner], stopping: threading.Event, drain_seconds: float) -> None:
    threads = [threading.Thread(target=Consumer(redis_url, runner, stopping).work, daemon=True) for runner in runners]
    for thread in threads:
        thread.start()
    log.info("worker ready: %s", ", ".join(runner.lane for runner in runners))
    # Polled, since a handler that sets an event can deadlock a main thread that waits on it.
    while not stopping.is_set():
        time.sleep(0.1)
    log.info("draining")
    deadline = time.monotonic() + drain_seconds
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))


def _serve_metrics(host: str, port: int) -> None:
    try:
        start_http_server(port, host)
    except OSError as error:
        raise InputError(
            f"cannot serve metrics on {host}:{port} ({error.strerror}): choose another --metrics-port"
        ) from error
