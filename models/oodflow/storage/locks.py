"""One writer at a time, among all the machines that share a store."""

import random
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from oodflow.errors import ConflictError
from oodflow.storage.files import Files

_LONGEST_HOLD_SECONDS = 15
"""An older claim was left by a process that was killed."""
_LONGEST_PAUSE_SECONDS = 0.1


@contextmanager
def locked(files: Files, name: str) -> Iterator[None]:
    """Each writer leaves a claim and then looks for others, so of any two at least one sees the other, and yields.

    Claims are empty files, which a full disk still takes.
    """
    deadline = time.monotonic() + 2 * _LONGEST_HOLD_SECONDS
    while time.monotonic() < deadline:
        own = f"{time.time():.0f}-{uuid.uuid4().hex}"
        files.write(f"locks/{name}/{own}", b"")
        try:
            if _living_claims(files, name) <= {own}:
                yield
                return
        finally:
            files.remove(f"locks/{name}/{own}")
        time.sleep(random.SystemRandom().uniform(0, _LONGEST_PAUSE_SECONDS))
    raise ConflictError(f"another process keeps changing {name}: try again")


def wait_until_free(files: Files, name: str) -> None:
    """Return once every writer that holds the lock now has finished. It keeps nobody else waiting."""
    holders = _living_claims(files, name)
    while holders:
        time.sleep(_LONGEST_PAUSE_SECONDS)
        holders &= _living_claims(files, name)


def _living_claims(files: Files, name: str) -> set[str]:
    living = set()
    for claim in files.names(f"locks/{name}"):
        made = claim.partition("-")[0]
        if made.isdecimal() and abs(time.time() - int(made)) <= _LONGEST_HOLD_SECONDS:
            living.add(claim)
        else:
            files.remove(f"locks/{name}/{claim}")
    return living
