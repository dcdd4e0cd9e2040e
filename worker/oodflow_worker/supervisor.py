"""One lane's child process: started on demand, watched, and replaced when it dies or hangs."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from oodflow.errors import UnavailableError
from oodflow_worker import metrics
from oodflow_worker.messages import Reply, Tick
from oodflow_worker.settings import Lane, TaskSettings

LOADING = "loading"
LONG_PATIENCE = 900.0
"""Seconds of silence allowed where a backbone may be downloading."""
_SPINS = {"live": "3000", "bulk": "0"}
"""A thread that spins takes a core from the other lane. Live ones spin just long enough to bridge a frame's steps."""

log = logging.getLogger(__name__)


class Crash(Exception):
    """The child died or hung while it had a task."""


class Stopped(UnavailableError):
    """The worker is shutting down. The task is nobody's fault, and another worker may run it."""


class Supervisor:
    """Takes one caller at a time; only `stop` may come from another thread."""

    def __init__(self, settings: TaskSettings, lane: Lane) -> None:
        self.lane = lane
        self._settings = settings.model_dump_json(include=set(TaskSettings.model_fields)).encode()
        self._patience = settings.stall_seconds * (4 if lane == "bulk" else 1)
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._lock = threading.Lock()
        self._stopped = False

    def start(self) -> Connection:
        """Make sure that a child is ready, or raise the reason why none can be."""
        with self._lock:
            if self._stopped:
                raise Stopped("the worker is shutting down")
            if self._child and self._child[0].poll() is None:
                return self._child[1]
            self._discard()
            try:
                self._child = _, connection = self._spawn()
            except OSError as error:
                raise UnavailableError(f"the worker's {self.lane} process cannot start: {error}") from error
        try:
            greeting = self._exchange(connection, self._settings, lambda _: None, LONG_PATIENCE)
        except Crash as crash:
            raise UnavailableError(f"the worker's {self.lane} process cannot start: it {crash}") from crash
        if greeting.problem:
            with self._lock:
                self._discard()
            raise greeting.problem.error()
        return connection

    def call(self, message: bytes, on_tick: Callable[[Tick], None] = lambda _: None, patience: float = 0) -> Reply:
        """Have the child do a task. If `on_tick` raises, the task is abandoned."""
        return self._exchange(self.start(), message, on_tick, patience or self._patience)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._child:
                self._child[0].kill()
                self._child[0].wait()

    def _spawn(self) -> tuple[subprocess.Popen[bytes], Connection]:
        ours, theirs = Pipe()
        environment = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": _SPINS[self.lane], **os.environ}
        command = [sys.executable, "-P", "-m", "oodflow_worker.child", str(theirs.fileno()), self.lane]
        with theirs:
            return subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[theirs.fileno()], env=environment), ours

    def _exchange(
        self, connection: Connection, message: bytes, on_tick: Callable[[Tick], None], patience: float
    ) -> Reply:
        wait = patience
        try:
            _talk(connection.send_bytes, message)
            while connection.poll(wait):
                reply = Reply.model_validate_json(_talk(connection.recv_bytes))
                if reply.tick is None:
                    return reply
                wait = LONG_PATIENCE if reply.tick.stage == LOADING else patience
                on_tick(reply.tick)
            raise Crash(f"made no progress for {wait:g} s")
        except BaseException as error:
            with self._lock:
                self._discard()
            if isinstance(error, Crash) and self._stopped:
                raise Stopped("the worker is shutting down") from None
            if isinstance(error, Crash):
                log.warning("the %s process %s", self.lane, error)
                metrics.CRASHES.labels(self.lane).inc()
            raise

    def _discard(self) -> None:
        if self._child:
            process, connection = self._child
            process.kill()
            process.communicate()
            connection.close()
            self._child = None


def _talk(operation: Callable[..., bytes | None], *arguments: bytes) -> bytes:
    try:
        return operation(*arguments) or b""
    except (EOFError, OSError):
        raise Crash("crashed") from None
