"""The few images of a set that a report shows."""

import heapq
from itertools import count
from pathlib import PurePosixPath
from typing import NamedTuple

from oodflow.inputs.frames import Frame
from oodflow.results import Result

_MOST_MISTAKES = 12
_MOST_CATCHES = 8


class Example(NamedTuple):
    rank: float
    position: int
    result: Result
    frame: Frame


class Gallery:
    """Keeps the worst mistakes, and of a strange set the first catch in each folder."""

    def __init__(self, normal: bool) -> None:
        self._normal = normal
        self._positions = count()
        self._mistakes: list[Example] = []
        self._catches: dict[PurePosixPath, Example] = {}

    def add(self, result: Result, frame: Frame) -> None:
        score = result.score or 0.0
        example = Example(score if self._normal else -score, next(self._positions), result, frame)
        if result.ood == self._normal:
            heapq.heappush(self._mistakes, example)
            if len(self._mistakes) > _MOST_MISTAKES:
                heapq.heappop(self._mistakes)
        elif result.ood and len(self._catches) < _MOST_CATCHES:
            self._catches.setdefault(PurePosixPath(result.filename).parent, example)

    @property
    def mistakes(self) -> list[Example]:
        """False alarms with the highest score first, or misses with the lowest first."""
        return sorted(self._mistakes, reverse=True)

    @property
    def catches(self) -> list[Example]:
        return list(self._catches.values())
