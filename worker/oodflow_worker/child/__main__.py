"""The process that holds a lane's models. It alone decodes images and loads torch."""

import gc
import os

from oodflow.inputs.limits import lift_pillows_limit
from oodflow_worker import logs
from oodflow_worker.settings import TaskSettings
from oodflow_worker.supervision.pipes import connect_to_parent

_BULK_NICENESS = 10


def main() -> None:
    connection, lane = connect_to_parent()
    if lane == "bulk":
        os.nice(_BULK_NICENESS)
    settings = TaskSettings.model_validate_json(connection.recv_bytes())
    logs.configure(settings.log_format)
    lift_pillows_limit()

    gc.disable()  # collections would take a fifth of the import
    from oodflow_worker.child.engine import Engine  # after the change of priority, since loading torch takes seconds

    gc.freeze()
    gc.enable()
    Engine(settings, connection).serve()


if __name__ == "__main__":
    main()
