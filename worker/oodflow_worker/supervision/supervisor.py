"""One lane's child process: started on demand, watched, and replaced when it dies or hangs."""

import logging
import math
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

import psutil

from oodflow.errors import UnavailableError
from oodflow.runtimes import resource_limits
from oodflow_worker import metrics
from oodflow_worker.messages import ProgressReport, Reply
from oodflow_worker.settings import Lane, TaskSettings
from oodflow_worker.supervision.pipes import spawn

LOADING = "loading"
LOADING_TIMEOUT = 900.0
"""Seconds of silence allowed where a backbone may be downloading."""
_LOOK_SECONDS = 0.5
_SPINS = {"live": "3000", "bulk": "0"}
"""A thread that spins takes a core from the other lane. Live ones spin just long enough to bridge a frame's steps."""

log = logging.getLogger(__name__)


class Crash(Exception):
    """The child died or hung while it had a task."""


class Hang(Crash):
    """It was silent for too long."""


class MemoryCrash(Crash):
    """It ran out of memory."""

    def __init__(self) -> None:
        super().__init__("ran out of memory")


class _Gone(Exception):
    """The pipe has closed."""


class Stopped(UnavailableError):
    """The worker is shutting down. The task is nobody's fault, and another worker may run it."""


class Supervisor:
    """Callers take turns. `stop` and `silent_seconds` do not wait for one."""

    def __init__(self, settings: TaskSettings, lane: Lane) -> None:
        self.lane = lane
        self._settings = settings.model_dump_json(include=set(TaskSettings.model_fields)).encode()
        self._timeout = settings.stall_seconds * (4 if lane == "bulk" else 1)
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._lock = threading.Lock()
        self._turn = threading.Lock()
        self._stopped = False
        self._heard: float | None = None
        self._looked_at = -math.inf

    @property
    def silent_seconds(self) -> float:
        """Since the child last reported on the task in hand. Starting and loading do not count."""
        heard = self._heard
        return 0 if heard is None else time.monotonic() - heard

    def start(self) -> Connection:
        """Make sure that a child is ready, or raise the reason why none can be."""
        with self._turn:
            return self._start()

    def call(
        self, message: bytes, on_progress: Callable[[ProgressReport], None] = lambda _: None, timeout: float = 0
    ) -> Reply:
        """Have the child do a task. If `on_progress` raises, the task is abandoned."""
        with self._turn:
            return self._exchange(self._start(), message, on_progress, timeout or self._timeout)

    def retire(self) -> None:
        """Free the child's memory. The next task starts another."""
        with self._lock:
            self._discard()

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._child:
                self._child[0].kill()
                self._child[0].wait()

    def _start(self) -> Connection:
        with self._lock:
            if self._stopped:
                raise Stopped("the worker is shutting down")
            if self._child and self._child[0].poll() is None:
                if not self._was_found_frozen(self._child[0]):
                    return self._child[1]
                self._count("was frozen")
            self._discard()
            self._earlier_kills = resource_limits.memory_kills()
            try:
                self._child = _, connection = self._spawn()
            except OSError as error:
                raise UnavailableError(f"the worker's {self.lane} process cannot start: {error}") from error
        try:
            greeting = self._exchange(connection, self._settings, lambda _: None, LOADING_TIMEOUT)
        except Crash as crash:
            raise UnavailableError(f"the worker's {self.lane} process cannot start: it {crash}") from crash
        if greeting.problem:
            self.retire()
            raise greeting.problem.error()
        return connection

    def _was_found_frozen(self, process: subprocess.Popen[bytes]) -> bool:
        """It looks only now and then, since a look reads /proc and would add to the cost of every task."""
        if time.monotonic() - self._looked_at < _LOOK_SECONDS:
            return False
        self._looked_at = time.monotonic()
        return _is_frozen(process)

    def _spawn(self) -> tuple[subprocess.Popen[bytes], Connection]:
        defaults = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": _SPINS[self.lane]}
        return spawn("oodflow_worker.child", self.lane, self._timeout, defaults)

    def _exchange(
        self, connection: Connection, message: bytes, on_progress: Callable[[ProgressReport], None], timeout: float
    ) -> Reply:
        assert self._child
        process = self._child[0]
        wait = timeout
        try:
            _talk(connection.send_bytes, message)
            while True:
                self._heard = time.monotonic() if wait < LOADING_TIMEOUT else None
                reply = Reply.model_validate_json(_receive(connection, process, wait))
                if reply.progress is None:
                    return reply
                wait = LOADING_TIMEOUT if reply.progress.stage == LOADING else timeout
                on_progress(reply.progress)
        except (_Gone, Crash) as error:
            crash = error if isinstance(error, Crash) else _cause_of_death(process, self._earlier_kills)
            self.retire()
            if self._stopped:
                raise Stopped("the worker is shutting down") from None
            self._count(str(crash))
            raise crash from None
        except BaseException:
            self.retire()
            raise
        finally:
            self._heard = None

    def _count(self, fate: str) -> None:
        log.warning("the %s process %s", self.lane, fate)
        metrics.CRASHES.labels(self.lane).inc()

    def _discard(self) -> None:
        if self._child:
            process, connection = self._child
            process.kill()
            process.communicate()
            connection.close()
            self._child = None


def _receive(connection: Connection, process: subprocess.Popen[bytes], timeout: float) -> bytes:
    """Counted in looks and not by the clock, so that a pause of the whole worker is not held against the child."""
    for _ in range(math.ceil(timeout / _LOOK_SECONDS)):
        if connection.poll(_LOOK_SECONDS):
            return _talk(connection.recv_bytes)
        if _is_frozen(process):
            raise Crash("was frozen")
    raise Hang(f"made no progress for {timeout:g} s")


def _talk(operation: Callable[..., bytes | None], *arguments: bytes) -> bytes:
    try:
        return operation(*arguments) or b""
    except (EOFError, OSError):
        raise _Gone from None


def _is_frozen(process: subprocess.Popen[bytes]) -> bool:
    """It is looked at twice, since a child that was paused with its parent may wake a moment later."""
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(process.pid)
        if child.status() == psutil.STATUS_STOPPED:
            time.sleep(_LOOK_SECONDS)
            return bool(child.status() == psutil.STATUS_STOPPED)
    return False


def _cause_of_death(process: subprocess.Popen[bytes], earlier_kills: int) -> Crash:
    with suppress(subprocess.TimeoutExpired):
        if process.wait(1) == -signal.SIGKILL:
            killed = Crash("crashed (by SIGKILL, which often means too little memory)")
            return MemoryCrash() if resource_limits.memory_kills() > earlier_kills else killed
    return Crash("crashed")
