"""What Linux's control groups allow this process. A container sees all the machine's cores and memory, but has less."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


@cache
def cores() -> float:
    """The quota of processor time, or infinity."""
    quotas = [math.inf]
    for folder in _folders("cpu"):
        found = _words(folder / "cpu.max") or _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        if found and found[0].isdecimal():
            quotas.append(int(found[0]) / int(found[1]))
    return min(quotas)


@cache
def memory_bytes() -> int:
    files = (folder / name for folder in _folders("memory") for name in ("memory.max", "memory.limit_in_bytes"))
    limits = [int(word) for file in files for word in _words(file) if word.isdecimal()]
    return min([psutil.virtual_memory().total, *limits])


def memory_kills() -> int:
    """Rises whenever the kernel kills a process of this group for want of memory."""
    files = (folder / name for folder in _folders("memory") for name in ("memory.events", "memory.oom_control"))
    counts = next((words for words in map(_words, files) if "oom_kill" in words), None)
    return int(counts[counts.index("oom_kill") + 1]) if counts else 0


def _folders(controller: str) -> Iterator[Path]:
    """Of its own group and then each one above, in either version of the hierarchy."""
    for line in _words(_MEMBERSHIP):
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            yield from (_GROUPS / controllers / each for each in (own, *own.parents))


def _words(file: Path) -> list[str]:
    with suppress(OSError):
        return file.read_text().split()
    return []
