"""Starting a process of oodflow's own, with a pipe to it, and tying its life to its parent's."""

import math
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
from multiprocessing import Pipe
from multiprocessing.connection import Connection


def spawn(
    module: str, role: str, timeout: float, defaults: dict[str, str]
) -> tuple[subprocess.Popen[bytes], Connection]:
    """Run `module`, which calls `connect_to_parent`. `defaults` are environment variables that a user may override."""
    ours, theirs = Pipe()
    command = [sys.executable, "-P", "-m", module, str(theirs.fileno()), role]
    with socket.socket(fileno=os.dup(ours.fileno())) as end:  # or a frozen process would block a large send for ever
        for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
            end.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", math.ceil(max(10, timeout)), 0))
    with theirs:
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, pass_fds=[theirs.fileno()], env=defaults | dict(os.environ)
        )
    return process, ours


def connect_to_parent() -> tuple[Connection, str]:
    """In a spawned process: its pipe and its role. From now on it ends with its parent, and by no other signal."""
    # Ctrl-C and service managers signal the whole group. The parent decides when work is drained.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    return Connection(int(sys.argv[1])), sys.argv[2]


def _exit_with_parent() -> None:
    """The parent never writes to our standard input, so this read returns only when it is gone."""
    os.read(0, 1)
    os._exit(1)
