"""How long work reports: its progress, and the time that its stages took."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the most steps that it can take (0 if unknown)."""


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""


class Stopwatch:
    """Adds up the time on the clock of each stage, for one thread."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] = self.seconds.get(stage, 0) + time.perf_counter() - started
