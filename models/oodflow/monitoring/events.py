"""Grouping a camera's flags into events. Single flags at 1% would be several false alarms a minute."""

from collections import deque
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from oodflow.inputs.decode import Picture
from oodflow.result_files import Row

Kind = Literal["flagged", "black", "frozen"]
USUAL_PERSIST = 3
_BLACK_LEVEL, _BLACK_SHARE = 24, 0.998
_REMEMBERED_CHANGES, _LEAST_CHANGES = 200, 5
_STILL_SHARE, _LEAST_LIFE = 0.1, 0.05
"""A frame is still if it changes by under this share of the feed's own noise, which takes so many grey levels."""
_FROZEN_SECONDS, _FROZEN_SECONDS_WITHOUT_NOISE = 1, 30
"""A codec can make a quiet scene repeat exactly, so a feed without noise gets far longer."""


class Sighting(NamedTuple):
    row: Row
    """Its result, with a `time`."""
    look: np.ndarray | None
    """Its overview, unless it could not be read."""
    picture: Picture | None = None


@dataclass
class Event:
    kind: Kind
    start: float
    end: float
    frames: int
    worst: Sighting

    def to_dict(self) -> Row:
        return {"kind": self.kind, "start": self.start, "end": self.end, "frames": self.frames, "worst": self.worst.row}


class Events:
    """An event opens after `persist` frames in a row, and ends after as many without its cause."""

    def __init__(self, persist: int, may_freeze: bool = True) -> None:
        self._flags, self._stills, self._may_freeze = _Run(persist), _Run(persist), may_freeze
        self._changes: deque[float] = deque(maxlen=_REMEMBERED_CHANGES)
        self._last: np.ndarray | None = None
        self._had_light = False

    @property
    def open(self) -> Event | None:
        return self._flags.open or self._stills.open

    def add(self, seen: Sighting) -> list[Event]:
        """Those that this frame ends. One that could not be read changes nothing."""
        if seen.look is None or "error" in seen.row:
            return []
        black = bool(np.mean(seen.look[::4, ::4] < _BLACK_LEVEL) >= _BLACK_SHARE)
        self._had_light |= not black
        flagged = seen.row["ood"] or (black and self._had_light)
        still, seconds = self._is_still(seen.look)
        ended = (
            self._flags.add(seen, ("black" if black else "flagged") if flagged else None),
            self._stills.add(seen, "frozen" if still and self._may_freeze and not black else None, seconds),
        )
        return [event for event in ended if event]

    def close(self) -> list[Event]:
        return [event for run in (self._flags, self._stills) if (event := run.close())]

    def _is_still(self, look: np.ndarray) -> tuple[bool, float]:
        """And for how long it must stay so."""
        last, self._last = self._last, look
        if last is None or last.shape != look.shape:
            return False, 0
        change = float(np.abs(look.astype(np.int16) - last).mean())
        noise = float(np.quantile(self._changes, 0.1)) if len(self._changes) >= _LEAST_CHANGES else 0
        if noise >= _LEAST_LIFE and change < min(_STILL_SHARE * noise, 2 * _LEAST_LIFE):
            return True, _FROZEN_SECONDS
        self._changes.append(change)
        return change == 0, _FROZEN_SECONDS_WITHOUT_NOISE


class _Run:
    def __init__(self, persist: int) -> None:
        self._persist, self._misses = persist, 0
        self._forming: Event | None = None
        self.open: Event | None = None

    def add(self, seen: Sighting, kind: Kind | None, least_seconds: float = 0) -> Event | None:
        if kind is None:
            self._misses += 1
            return self.close() if not self.open or self._misses >= self._persist else None
        time, self._misses = seen.row["time"], 0
        event = self._forming = self._forming or Event(kind, time, time, 0, seen)
        event.end, event.frames = time, event.frames + 1
        if seen.row["score"] > event.worst.row["score"]:
            event.kind, event.worst = kind, seen
        if event.frames >= self._persist and event.end - event.start >= least_seconds:
            self.open = event
        return None

    def close(self) -> Event | None:
        ended, self.open, self._forming = self.open, None, None
        return ended
