"""Structured logs on standard error, each line with the id of the request or job that caused it."""

import logging
import sys
import time
from contextvars import ContextVar

from pythonjsonlogger.json import JsonFormatter

request_id: ContextVar[str] = ContextVar("request_id", default="-")
_QUIET_SECONDS = 300


class RateLimitedLog:
    """For a fault that lasts: each message is logged once in five minutes."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._said: dict[str, float] = {}

    def warning(self, message: str) -> None:
        now = time.monotonic()
        self._said = {each: when for each, when in self._said.copy().items() if now - when < _QUIET_SECONDS}
        if message not in self._said:
            self._said[message] = now
            self._log.warning("%s", message)


def configure(log_format: str) -> None:
    handler = logging.StreamHandler()
    if log_format == "text" or (log_format == "auto" and sys.stderr.isatty()):
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s [%(request_id)s]", "%H:%M:%S"))
    else:
        handler.setFormatter(
            JsonFormatter(
                "%(levelname)s %(name)s %(message)s %(request_id)s",
                rename_fields={"levelname": "level", "name": "logger"},
                timestamp=True,
            )
        )
    handler.addFilter(_add_request_id)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("oodflow_worker", "oodflow_service"):
        logging.getLogger(package).setLevel(logging.INFO)


def _add_request_id(record: logging.LogRecord) -> bool:
    record.request_id = request_id.get()
    return True
