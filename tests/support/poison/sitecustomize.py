"""On PYTHONPATH, gives a process the faults that a test cannot cause from outside at the right moment.

Pillow dies, hangs, dawdles or runs out of memory on marked files, as a native decoder might. The folder FAULTS may hold
`quota`, the bytes that the store's disk takes beside the history, and files called `die-at-NAME`, each of which kills
the first process that is about to store a file called NAME.
"""

import errno
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from PIL import Image

_open, _fsync = Image.open, os.fsync


def _poisoned_open(file, *arguments, **options):
    data = file.getvalue() if hasattr(file, "getvalue") else b""
    if data.endswith(b"CRASH"):
        os.kill(os.getpid(), signal.SIGKILL)
    if data.endswith(b"HANG"):
        time.sleep(3600)
    if data.endswith(b"SLOW"):
        time.sleep(0.2)
    if data.endswith(b"GREEDY"):
        bytes(2**60)
    return _open(file, *arguments, **options)


def _fsync_within_quota(descriptor):
    with suppress(FileNotFoundError):
        quota, used = int((_faults / "quota").read_text()), 0
        for path in Path(os.environ["OODFLOW_STORE"]).rglob("*"):
            with suppress(FileNotFoundError):
                used += path.stat().st_size if path.is_file() and "sqlite" not in path.name else 0
        if used > quota and os.fstat(descriptor).st_size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    _fsync(descriptor)


def _deadly(store):
    def store_or_die(source, target):
        with suppress(FileNotFoundError):
            (_faults / f"die-at-{Path(target).name}").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        store(source, target)

    return store_or_die


Image.open = _poisoned_open
if "FAULTS" in os.environ:
    _faults = Path(os.environ["FAULTS"])
    os.fsync, os.replace, os.link = _fsync_within_quota, _deadly(os.replace), _deadly(os.link)
