"""The process that holds a lane's models. It alone decodes images and loads torch, so it alone can crash on them."""

import gc
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection

from oodflow.inputs.limits import lift_pillows_limit
from oodflow_worker import logs
from oodflow_worker.settings import TaskSettings

_BULK_NICENESS = 10


def main(descriptor: int, lane: str) -> None:
    # Ctrl-C and service managers signal the whole group. The parent decides when work is drained.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    if lane == "bulk":
        os.nice(_BULK_NICENESS)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    connection = Connection(descriptor)
    settings = TaskSettings.model_validate_json(connection.recv_bytes())
    logs.configure(settings.log_format)
    lift_pillows_limit()

    gc.disable()  # collections would take a fifth of the import
    from oodflow_worker.child.engine import Engine  # after the change of priority, since loading torch takes seconds

    gc.freeze()
    gc.enable()
    Engine(settings, connection).serve()


def _exit_with_parent() -> None:
    """The parent never writes to our standard input, so this read returns only when it is gone."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
