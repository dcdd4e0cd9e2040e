"""`oodflow worker`: serve the lanes from Redis until told to stop."""

import logging
import signal
import threading
import time
from contextlib import suppress

from prometheus_client import start_http_server

from oodflow.errors import InputError
from oodflow.store import Store
from oodflow_worker import logs, metrics
from oodflow_worker.queues import redis_keys
from oodflow_worker.queues.rq_consumer import Consumer
from oodflow_worker.settings import LANES, WorkerSettings
from oodflow_worker.supervision.runner import Runner, finish
from oodflow_worker.supervision.warm_up import Warmer

_FORGET_SECONDS = 5

log = logging.getLogger(__name__)


def run(settings: WorkerSettings) -> None:
    if not settings.redis_url:
        raise InputError("a worker needs --redis-url; without Redis, oodflow serve runs a worker of its own")
    redis_keys.check_server(settings.redis_url)
    logs.configure(settings.log_format)
    if settings.metrics_port:
        _serve_metrics(settings.metrics_host, settings.metrics_port)

    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    lanes = [lane for lane in LANES if settings.lane in (None, lane)]
    warmer = Warmer(settings.store)
    runners = [runner for lane in lanes for runner in Runner.with_standbys(settings, lane, stopping, warmer)]
    consumers = (Consumer(settings.redis_url, runner, stopping) for runner in runners)
    threads = [threading.Thread(target=consumer.work, daemon=True) for consumer in consumers]
    for runner in runners:
        runner.prepare()
    for thread in threads:
        thread.start()
    threading.Thread(target=_keep_forgetting, args=[Store(settings.store)], daemon=True).start()
    log.info("worker ready: %s", ", ".join(lanes))
    # Polled, since a handler that sets an event can deadlock a main thread that waits on it.
    while not stopping.is_set():
        time.sleep(0.1)
    log.info("draining")
    finish(threads, runners, time.monotonic() + settings.drain_seconds)


def _keep_forgetting(store: Store) -> None:
    while True:
        with suppress(OSError):
            metrics.forget_deleted(store)
        time.sleep(_FORGET_SECONDS)


def _serve_metrics(host: str, port: int) -> None:
    try:
        start_http_server(port, host)
    except OSError as error:
        raise InputError(
            f"cannot serve metrics on {host}:{port} ({error.strerror}): choose another --metrics-port"
        ) from error
