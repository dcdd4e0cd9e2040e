"""Emptying the outbox into one receiver: the order, the retries, and which front end does it."""

import logging
import threading
import time
import uuid
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, Literal, NamedTuple, Protocol

from sqlalchemy import Connection

from oodflow.errors import UnavailableError
from oodflow_service.history import times
from oodflow_service.history.database import Database, read_value, write_value
from oodflow_service.notify import outbox
from oodflow_worker.logs import RateLimitedLog

_IDLE_SECONDS = 0.2
_ROUND_SECONDS = 1
_ROUND_MESSAGES = 200
_HEAD_START_SECONDS = 1
"""A message that has no answer after this long goes on alone, and the next is sent beside it."""
_LEASE_SECONDS = 5
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE_AWAY = 10
_LONGEST_PAUSE_REFUSED = 300

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """What became of one try.

    `refused` concerns this message alone. `throttled` and `unreachable` make all messages wait, and `gone` stops them.
    """

    kind: Literal["delivered", "refused", "throttled", "unreachable", "gone"]
    cause: str = ""
    retry_after: float | None = None


class Transport(Protocol):
    def send(self, message_id: str, body: str) -> Future[Outcome]:
        """The future must end within a bounded time, and without an exception."""


class Sender:
    """Of all front ends, the one that holds the channel's lease sends. So messages keep their order."""

    def __init__(self, database: Database, channel: outbox.Channel, transport: Transport) -> None:
        self._database = database
        self._channel = channel
        self._transport = transport
        self._id = uuid.uuid4().hex
        self._lease = f"{channel} lease"
        self._in_flight: dict[int, tuple[Any, Future[Outcome]]] = {}
        self._paused_until = 0.0
        self._pause_away = _FIRST_PAUSE
        self._holds_lease = False
        self._gone = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_sending, name=channel, daemon=True)
        self._limited_log = RateLimitedLog(log)

    def start(self) -> None:
        self._thread.start()

    def close(self, seconds: float) -> None:
        """Send what can be sent at once. The rest waits in the outbox for the next start."""
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join(seconds)

    def _keep_sending(self) -> None:
        busy = True
        while busy or not self._closing.is_set():
            if not busy:
                self._closing.wait(_IDLE_SECONDS)
            try:
                busy = self._round()
            except UnavailableError as error:
                self._limited_log.warning(f"{self._channel} events must wait: {error}")
                busy = False
                self._closing.wait(1)
        with suppress(UnavailableError):
            self._release_lease()

    def _round(self) -> bool:
        """Store the outcomes of earlier tries, and send what is due. Returns whether it sent anything."""
        if not self._in_flight and not self._has_work():
            return False
        ended = {id: each for id, each in self._in_flight.items() if each[1].done()}
        with self._database.writing() as connection:
            may_send = self._settle(connection, [(row, future.result()) for row, future in ended.values()])
            flying = self._in_flight.keys() - ended.keys()
            rows = outbox.due(connection, self._channel, flying, _ROUND_MESSAGES) if may_send else []
        for id, (row, future) in ended.items():
            del self._in_flight[id]
            if future.result().kind == "delivered":
                outbox.OUTCOMES[self._channel].labels(row.type, "delivered").inc()
        deadline = time.monotonic() + _ROUND_SECONDS
        for row in rows:
            future = self._transport.send(row.message_id, row.body)
            self._in_flight[row.id] = (row, future)
            wait([future], _HEAD_START_SECONDS)
            if time.monotonic() > deadline or (future.done() and future.result().kind not in ("delivered", "refused")):
                break
        return bool(rows)

    def _has_work(self) -> bool:
        if self._gone or times.now() < self._paused_until:
            return False
        with self._database.reading() as connection:
            if not outbox.due(connection, self._channel, (), 1):
                return False
            return self._may_take(read_value(connection, self._lease))

    def _settle(self, connection: Connection, tries: list[tuple[Any, Outcome]]) -> bool:
        """Returns whether this front end may send now."""
        lease = read_value(connection, self._lease)
        outbox.remove(connection, [row.id for row, outcome in tries if outcome.kind == "delivered"])
        for row, outcome in tries:
            if outcome.kind == "delivered":
                self._pause_away = _FIRST_PAUSE
                continue
            self._limited_log.warning(outcome.cause)
            if outcome.kind == "gone":
                self._gone = True
            elif outcome.kind == "unreachable":
                self._paused_until = times.now() + self._pause_away
                self._pause_away = min(2 * self._pause_away, _LONGEST_PAUSE_AWAY)
            else:
                backoff = min(_FIRST_PAUSE * 2 ** min(row.tries + 1, 20), _LONGEST_PAUSE_REFUSED)
                outbox.postpone(connection, row.id, max(backoff, outcome.retry_after or 0))
                if outcome.kind == "throttled":
                    # In the lease, so that other front ends and the next start obey it too.
                    until = times.now() + (_ROUND_SECONDS if outcome.retry_after is None else outcome.retry_after)
                    lease["throttled_until"] = max(until, lease.get("throttled_until", 0))
        self._holds_lease = self._may_take(lease)
        if self._holds_lease:
            lease |= {"holder": self._id, "until": times.now() + _LEASE_SECONDS}
        write_value(connection, self._lease, lease)
        return self._holds_lease and not self._gone and times.now() >= self._paused_until

    def _may_take(self, lease: dict[str, Any]) -> bool:
        now = times.now()
        is_free = lease.get("holder") == self._id or lease.get("until", 0) < now
        return is_free and lease.get("throttled_until", 0) <= now

    def _release_lease(self) -> None:
        if not self._holds_lease:
            return
        with self._database.writing() as connection:
            lease = read_value(connection, self._lease)
            if lease.get("holder") == self._id:
                write_value(connection, self._lease, lease | {"until": 0})
