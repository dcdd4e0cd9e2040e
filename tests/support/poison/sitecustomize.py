"""On PYTHONPATH, makes Pillow die or hang on marked files, as a fault in a native decoder would."""

import os
import signal
import time

from PIL import Image

_open = Image.open


def _poisoned_open(file, *arguments, **options):
    data = file.getvalue() if hasattr(file, "getvalue") else b""
    if data.endswith(b"CRASH"):
        os.kill(os.getpid(), signal.SIGKILL)
    if data.endswith(b"HANG"):
        time.sleep(3600)
    return _open(file, *arguments, **options)


Image.open = _poisoned_open
