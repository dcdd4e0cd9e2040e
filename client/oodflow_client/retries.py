"""The retry policy: which failures pass, and how long to pause before the next attempt."""

import random

from oodflow_client.errors import ClientError, ProblemError, UnreachableError

BUSY = 429
_TRANSIENT_STATUSES = (BUSY, 502, 503, 504)
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 5.0
_MOST_JITTER = 1.2


def is_transient(failure: ClientError) -> bool:
    """Whether the same request may succeed later."""
    if isinstance(failure, ProblemError):
        return failure.status in _TRANSIENT_STATUSES
    return isinstance(failure, UnreachableError)


def is_busy(failure: ClientError) -> bool:
    """Whether the server is well, but has too much to do."""
    return isinstance(failure, ProblemError) and failure.status == BUSY


def pause(failure: ClientError, retry: int) -> float:
    """The seconds before retry number `retry`, from 0: what `Retry-After` says, or else exponential backoff.

    Jitter keeps many cameras from coming back at once.
    """
    backoff = min(_LONGEST_PAUSE_SECONDS, _FIRST_PAUSE_SECONDS * 2 ** min(retry, 10))
    asked = failure.retry_after if isinstance(failure, ProblemError) else None
    seconds = max(_FIRST_PAUSE_SECONDS, asked or backoff)
    return seconds * random.SystemRandom().uniform(1, _MOST_JITTER)
