"""Background work that is repeated for as long as the front end runs."""

import logging
import threading
import time
from collections.abc import Callable

from oodflow.errors import OodflowError
from oodflow_worker.logs import RateLimitedLog

_REST_FOR_WORK = 100
"""A round's processor time is followed by this many times as much rest, so that it takes little from the requests."""
_REST_FOR_WAITING = 5
"""The same for its whole time, so that a slow store is not asked without a pause."""
_MOST_STRETCH = 10

log = logging.getLogger(__name__)


def repeat(what: str, work: Callable[[], None], seconds: float, stopping: threading.Event) -> None:
    """Run `work` in a thread of its own until `stopping` is set. A round that fails is logged as `what`."""
    limited_log = RateLimitedLog(log)

    def run() -> None:
        while not stopping.is_set():
            started = time.monotonic()
            worked = time.thread_time()
            try:
                work()
            except (OodflowError, OSError) as error:
                limited_log.warning(f"{what} must wait: {error}")
            except Exception:
                log.exception("%s failed", what)
            rests = (_REST_FOR_WORK * (time.thread_time() - worked), _REST_FOR_WAITING * (time.monotonic() - started))
            stopping.wait(min(max(seconds, *rests), _MOST_STRETCH * seconds))

    threading.Thread(target=run, name=what, daemon=True).start()
