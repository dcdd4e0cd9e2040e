"""Turning whatever a malformed detector raises into one clear error."""

from collections.abc import Iterator
from contextlib import contextmanager

from oodflow.errors import OodflowError
from oodflow.storage.record import damaged


@contextmanager
def reporting_damage(detector: str) -> Iterator[None]:
    """For reading and building a stored detector. Its content reaches many libraries, each with errors of its own."""
    try:
        yield
    except (OodflowError, OSError, MemoryError, ImportError):  # these are not about the content
        raise
    except Exception as error:
        raise damaged(detector, error) from error
