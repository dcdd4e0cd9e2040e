"""Real servers on loopback, with the detectors of the cache."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.processes import Cluster


@contextmanager
def cluster(arguments: argparse.Namespace) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), show_logs=False) as started:
        started.env["OODFLOW_DEVICE"] = arguments.device
        started.store.mkdir()
        (started.store / "detectors").symlink_to(arguments.cache.resolve() / "store" / "detectors")
        (started.store / "detectors").resolve().mkdir(parents=True, exist_ok=True)
        yield started


def peak_megabytes(pid: int) -> float:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status.get("VmHWM", "0").split()[0]) / 1024
