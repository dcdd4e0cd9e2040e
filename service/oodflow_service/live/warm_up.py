"""Asking the workers to load a version before it becomes current."""

import time
from contextlib import suppress

from oodflow.errors import UnavailableError
from oodflow_worker.messages import WARM_UP_POLL_SECONDS, WARM_UP_TIMEOUT, Reply, WarmUp, pack
from oodflow_worker.queues.base import TaskQueue


def warm_workers(queue: TaskQueue, detector: str) -> None:
    """Workers take tasks in turn, so two rounds of ready answers stand for all of them.

    A worker that fails or is slow stops no promotion, since that may be the roll-back that mends things.
    """
    message = pack(WarmUp(detector=detector))
    deadline = time.monotonic() + WARM_UP_TIMEOUT
    ready = 0
    with suppress(UnavailableError):
        while ready < 2 * queue.workers("live"):
            left = deadline - time.monotonic()
            if left <= 0:
                return
            if Reply.model_validate_json(queue.ask(message, left, lambda: True) or b"{}").loading:
                ready = 0
                time.sleep(WARM_UP_POLL_SECONDS)
            else:
                ready += 1
