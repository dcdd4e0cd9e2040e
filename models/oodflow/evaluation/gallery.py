"""The few images of a set that a report shows."""

import heapq
from collections import Counter
from itertools import count
from pathlib import PurePosixPath
from typing import NamedTuple

from oodflow.inputs.frames import Frame
from oodflow.results import Result

_MOST_MISTAKES = 12
_MOST_CATCHES = 12
_CATCHES_A_FOLDER = 2


class Example(NamedTuple):
    rank: float
    position: int
    result: Result
    frame: Frame


class Gallery:
    """Keeps the worst mistakes, and of a strange set the first few catches in each folder."""

    def __init__(self, normal: bool) -> None:
        self._normal = normal
        self._positions = count()
        self._mistakes: list[Example] = []
        self._folders = Counter[PurePosixPath]()
        self.catches: list[Example] = []

    def add(self, result: Result, frame: Frame) -> None:
        score = result.score or 0.0
        example = Example(score if self._normal else -score, next(self._positions), result, frame)
        if result.ood == self._normal:
            heapq.heappush(self._mistakes, example)
            if len(self._mistakes) > _MOST_MISTAKES:
                heapq.heappop(self._mistakes)
        elif result.ood and len(self.catches) < _MOST_CATCHES:
            folder = PurePosixPath(result.filename).parent
            self._folders[folder] += 1
            if self._folders[folder] <= _CATCHES_A_FOLDER:
                self.catches.append(example)

    @property
    def mistakes(self) -> list[Example]:
        """False alarms with the highest score first, or misses with the lowest first."""
        return sorted(self._mistakes, reverse=True)
