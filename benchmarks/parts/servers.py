"""Real servers on loopback, with the detectors of the cache."""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.processes import Cluster


@contextmanager
def cluster(arguments: argparse.Namespace, *detectors: str) -> Iterator[Cluster]:
    """Its store holds a copy of each of these alone, since a worker loads all that it finds."""
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), show_logs=False) as started:
        started.env["OODFLOW_DEVICE"] = arguments.device
        started.store.mkdir()
        for part in (f"{kind}/{name}" for kind in ("claims", "detectors") for name in detectors):
            shutil.copytree(arguments.cache / "store" / part, started.store / part)
        yield started


def peak_megabytes(pid: int) -> float:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status.get("VmHWM", "0").split()[0]) / 1024
