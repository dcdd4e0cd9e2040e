"""The messages that a receiver has not yet taken. Each is written in the transaction of its cause."""

import logging
from collections.abc import Collection, Sequence
from typing import Any, Literal

from prometheus_client import Counter
from sqlalchemy import Connection, func, select

from oodflow_service.history import times
from oodflow_service.history.database import Database
from oodflow_service.history.schema import outbox
from oodflow_service.notify.messages import Message
from oodflow_service.settings import ServiceSettings
from oodflow_worker.logs import RateLimitedLog

Channel = Literal["webhook", "mqtt"]

OUTCOMES: dict[str, Counter] = {
    "webhook": Counter("oodflow_webhook_events", "Webhook events, by what became of them.", ["type", "outcome"]),
    "mqtt": Counter("oodflow_mqtt_events", "MQTT messages, by what became of them.", ["type", "outcome"]),
}

_SETTING_OF = {"image": "flagged", "event": "event", "drift": "drift", "job": "job"}
"""The word in `webhook_events` for the first part of each type."""
_SHARE_FOR_IMAGES = 0.9
"""Flagged images come in floods, and must leave room for alarms."""
_GIVE_UP_SECONDS = 24 * 3600

log = logging.getLogger(__name__)


class Outbox:
    def __init__(self, settings: ServiceSettings, database: Database) -> None:
        urls: dict[Channel, object] = {"webhook": settings.webhook_url, "mqtt": settings.mqtt_url}
        self.channels = [channel for channel, url in urls.items() if url]
        self._wanted = settings.wanted_events
        self._size = settings.webhook_queue_size
        self._database = database
        self._limited_log = RateLimitedLog(log)

    def wants(self, type: str) -> bool:
        return bool(self.channels) and _SETTING_OF[type.partition(".")[0]] in self._wanted

    def put(self, connection: Connection, messages: list[Message]) -> None:
        """Queue those that are wanted, for each channel. What finds no room is dropped and counted."""
        wanted = [each for each in messages if self.wants(each.type)]
        for channel in self.channels if wanted else ():
            waiting = _count(connection, channel)
            rows: list[dict[str, Any]] = []
            for message in wanted:
                share = _SHARE_FOR_IMAGES if message.type == "image.flagged" else 1
                if waiting + len(rows) < share * self._size:
                    rows.append(_row(channel, message))
                else:
                    self._drop(channel, message.type, 1, "the outbox is full (OODFLOW_WEBHOOK_QUEUE_SIZE)")
            if rows:
                connection.execute(outbox.insert(), rows)

    def put_once(self, message: Message) -> None:
        """Queue a message that another front end may have queued too. It always finds room."""
        with self._database.writing() as connection:
            for channel in self.channels:
                same = select(outbox.c.id).where(outbox.c.channel == channel, outbox.c.message_id == message.id)
                if connection.scalar(same) is None:
                    connection.execute(outbox.insert(), _row(channel, message))

    def waiting(self, channel: Channel) -> int:
        if channel not in self.channels:
            return 0
        with self._database.reading() as connection:
            return _count(connection, channel)

    def expire(self) -> None:
        old = outbox.c.created_at < times.now() - _GIVE_UP_SECONDS
        keys = (outbox.c.channel, outbox.c.type)
        with self._database.writing() as connection:
            counts = connection.execute(select(*keys, func.count()).where(old).group_by(*keys)).all()
            connection.execute(outbox.delete().where(old))
        for channel, type, count in counts:
            self._drop(channel, type, count, "it has waited for a day")

    def _drop(self, channel: str, type: str, count: int, why: str) -> None:
        OUTCOMES[channel].labels(type, "dropped").inc(count)
        self._limited_log.warning(f"a {channel} event was dropped: {why}")


def due(connection: Connection, channel: Channel, without: Collection[int], limit: int) -> Sequence[Any]:
    """In order, with all that have not been tried before those that were refused."""
    query = select(outbox).where(outbox.c.channel == channel, outbox.c.due_at <= times.now())
    query = query.where(outbox.c.id.not_in(without)).order_by(outbox.c.tries, outbox.c.id)
    return connection.execute(query.limit(limit)).all()


def remove(connection: Connection, ids: list[int]) -> None:
    if ids:
        connection.execute(outbox.delete().where(outbox.c.id.in_(ids)))


def postpone(connection: Connection, id: int, seconds: float) -> None:
    later = {"due_at": times.now() + seconds, "tries": outbox.c.tries + 1}
    connection.execute(outbox.update().where(outbox.c.id == id).values(later))


def _count(connection: Connection, channel: Channel) -> int:
    return connection.execute(select(func.count()).where(outbox.c.channel == channel)).scalar_one()


def _row(channel: Channel, message: Message) -> dict[str, Any]:
    own = {"message_id": message.id, "type": message.type, "body": message.body}
    return {"channel": channel, **own, "created_at": times.now(), "due_at": 0, "tries": 0}
