"""Posting events to the operator's receiver, signed as Standard Webhooks says, from a thread of its own."""

import base64
import heapq
import hmac
import json
import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import httpx
from prometheus_client import Counter, Gauge

from oodflow_worker.logs import RateLimitedLog

_ANSWER_SECONDS = 15
_FIRST_PAUSE, _LONGEST_PAUSE_AWAY, _LONGEST_PAUSE_REFUSED = 0.25, 10, 300
_GIVE_UP_SECONDS = 24 * 3600
_SHARE_FOR_MANY = 0.9

_EVENTS = Counter("oodflow_webhook_events", "Webhook events, by what became of them.", ["type", "outcome"])
_WAITING = Gauge("oodflow_webhook_waiting_events", "Webhook events that have yet to be delivered.")

log = logging.getLogger(__name__)


@dataclass(order=True)
class Event:
    type: str = field(compare=False)
    id: str = field(compare=False)
    """The same on every try."""
    data: dict[str, Any] = field(compare=False)
    when_done: Callable[[], None] | None = field(default=None, compare=False)
    time: datetime = field(default_factory=lambda: datetime.now(UTC), compare=False)
    refusals: int = field(default=0, compare=False)
    due: float = field(default_factory=lambda: time.monotonic())


class Outbox:
    """While the receiver is away, all events wait, in order. One that it refuses waits alone."""

    def __init__(self, url: str, key: bytes, size: int) -> None:
        self._url, self._key, self._size = url, key, size
        self._waiting: list[Event] = []
        self._changed, self._in_hand = threading.Condition(), 0
        self._limited_log = RateLimitedLog(log)

    def start(self) -> None:
        _WAITING.set_function(self.__len__)
        threading.Thread(target=self._keep_posting, daemon=True).start()

    def __len__(self) -> int:
        return len(self._waiting) + self._in_hand

    def put(self, event: Event, one_of_many: bool = False) -> bool:
        """Never waits, and tells whether there was room. Events that come in floods leave some for the others."""
        with self._changed:
            if len(self) >= self._size * (_SHARE_FOR_MANY if one_of_many else 1):
                self._drop(event, "the queue is full (OODFLOW_WEBHOOK_QUEUE_SIZE)")
                return False
            heapq.heappush(self._waiting, event)
            self._changed.notify_all()
        return True

    def flush(self, seconds: float) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: not len(self), seconds):
                log.warning("%d webhook events were not delivered before the stop", len(self))

    def _keep_posting(self) -> None:
        logging.getLogger("httpx").setLevel(logging.WARNING)  # it would log the URL, which may hold a token
        pause = _FIRST_PAUSE
        with httpx.Client(timeout=_ANSWER_SECONDS) as http:
            while True:
                status = self._post(http, event := self._take())
                self._settle(event, status)
                if status is None:
                    time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_AWAY) if status is None else _FIRST_PAUSE

    def _take(self) -> Event:
        with self._changed:
            while (wait := self._waiting[0].due - time.monotonic() if self._waiting else 60) > 0:
                self._changed.wait(wait)
            self._in_hand = 1
            return heapq.heappop(self._waiting)

    def _post(self, http: httpx.Client, event: Event) -> int | None:
        """The answer's status, if there is one."""
        body = json.dumps({"type": event.type, "timestamp": event.time.isoformat(), "data": event.data}).encode()
        now = str(int(time.time()))
        signature = base64.b64encode(hmac.digest(self._key, f"{event.id}.{now}.".encode() + body, "sha256")).decode()
        headers = {"webhook-id": event.id, "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}
        try:
            return http.post(
                self._url, content=body, headers=headers | {"content-type": "application/json"}
            ).status_code
        except httpx.HTTPError as error:
            self._limited_log.warning(
                f"the webhook's receiver cannot be reached ({type(error).__name__}), so events wait"
            )
            return None

    def _settle(self, event: Event, status: int | None) -> None:
        delivered = httpx.codes.is_success(status or 0)
        done = delivered or (datetime.now(UTC) - event.time).total_seconds() > _GIVE_UP_SECONDS
        if delivered:
            _EVENTS.labels(event.type, "delivered").inc()
        elif done:
            self._drop(event, "it has been tried for a day")
        elif status:
            self._limited_log.warning(f"the webhook's receiver answers {status}, so events are tried again")
            event.refusals = min(event.refusals + 1, 20)
            event.due = time.monotonic() + min(_FIRST_PAUSE * 2**event.refusals, _LONGEST_PAUSE_REFUSED)
        if done and event.when_done:
            event.when_done()
        with self._changed:
            self._in_hand = 0
            if not done:
                heapq.heappush(self._waiting, event)
            self._changed.notify_all()

    def _drop(self, event: Event, why: str) -> None:
        _EVENTS.labels(event.type, "dropped").inc()
        self._limited_log.warning(f"a webhook event was dropped: {why}")
