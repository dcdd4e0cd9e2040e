"""Publishing messages to an MQTT broker, under `PREFIX/TYPE/DETECTOR/SOURCE`."""

import json
import logging
import sys
import uuid
from concurrent.futures import Future
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from oodflow.errors import InputError
from oodflow_service.history.results import UNNAMED
from oodflow_service.notify.sender import Outcome
from oodflow_worker.logs import RateLimitedLog

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_USUAL_PREFIX = "oodflow"
_KEEP_ALIVE_SECONDS = 15
_ANSWER_SECONDS = 3
_MOST_QUEUED = 10_000
_AT_LEAST_ONCE = 1

log = logging.getLogger(__name__)


class MqttTransport:
    """`url` is `mqtt://USER:PASSWORD@HOST:PORT/PREFIX`, or `mqtts://` for TLS. Only the host is needed."""

    def __init__(self, url: str) -> None:
        self._limited_log = RateLimitedLog(log)
        self._client = Client(CallbackAPIVersion.VERSION2, f"oodflow{uuid.uuid4().hex[:16]}")
        self._client.reconnect_delay_set(1, 10)
        self._client.max_queued_messages_set(_MOST_QUEUED)
        try:
            address = urlsplit(url)
            self._prefix = unquote(address.path).strip("/") or _USUAL_PREFIX
            if address.fragment or url.endswith("#") or "/".join(map(_level, self._prefix.split("/"))) != self._prefix:
                raise ValueError
            usual_port = _PORTS[address.scheme]
            self._client.connect_async(address.hostname or "", address.port or usual_port, _KEEP_ALIVE_SECONDS)
        except (ValueError, KeyError):
            raise InputError(
                "--mqtt-url (OODFLOW_MQTT_URL) must be mqtt://HOST, or mqtt[s]://USER:PASSWORD@HOST:PORT/PREFIX "
                "with no + or # in the prefix"
            ) from None
        if address.username:
            self._client.username_pw_set(unquote(address.username), unquote(address.password or ""))
        if address.scheme == "mqtts":
            self._client.tls_set()
        self._client.on_connect = self._connected
        self._client.on_connect_fail = self._failed

    def start(self) -> None:
        """It connects in the background, and again whenever the connection is lost."""
        self._client.loop_start()

    def close(self) -> None:
        self._client.disconnect()

    def send(self, message_id: str, body: str) -> Future[Outcome]:
        """Waits for the broker's acknowledgement."""
        outcome = Outcome("unreachable", "the MQTT broker takes no messages, so events wait")
        sent = self.publish(body)
        with suppress(RuntimeError):  # the connection was lost meanwhile
            if sent:
                sent.wait_for_publish(_ANSWER_SECONDS)
                if sent.is_published():
                    outcome = Outcome("delivered")
        future = Future[Outcome]()
        future.set_result(outcome)
        return future

    def publish(self, body: str) -> MQTTMessageInfo | None:
        """Never waits. Returns None if the broker is away or too far behind."""
        if not self._client.is_connected():
            return None
        sent = self._client.publish(self._topic(json.loads(body)), body, _AT_LEAST_ONCE)
        return sent if sent.rc == MQTTErrorCode.MQTT_ERR_SUCCESS else None

    def _topic(self, message: dict[str, Any]) -> str:
        data = message["data"]
        levels = [message["type"], data.get("detector") or UNNAMED]
        if "source" in data:
            levels.append(data["source"] or UNNAMED)
        return "/".join([self._prefix, *map(_level, levels)])

    def _connected(self, client: Client, userdata: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._limited_log.warning(f"the MQTT broker refuses the connection: {reason}")
        else:
            log.info("connected to the MQTT broker")

    def _failed(self, client: Client, userdata: Any) -> None:
        """paho passes no cause, but calls this while it handles the exception."""
        self._limited_log.warning(f"the MQTT broker cannot be reached: {sys.exception()}")


def _level(text: str) -> str:
    """A name as one level of a topic. What MQTT reserves or forbids is percent-encoded."""
    return "".join(quote(each, safe="") if each in "/+#%" or not each.isprintable() else each for each in text)
