"""How each source has fared: its rate, its flagged share minute by minute, and its events.

Drift is slow to show a covered camera, since it counts repeats once. An event takes three frames.
"""

import json
import math
import time
from typing import Literal

import numpy as np
from pydantic import BaseModel

from oodflow.encoders.names import PIXEL_AE
from oodflow.monitoring.events import USUAL_PERSIST
from oodflow.signals.kinds import key_of
from oodflow_service.monitoring.ring_buffers import Rings
from oodflow_worker.messages import Entry

_FRAME = np.dtype([("time", "<f8"), ("flagged", "?"), ("dark", "?")])
_RECENT_FRAMES, _MINUTES, _SHOWN_EVENTS = 4096, 24 * 60, 20
_BRIGHTNESS, _DARK = key_of(PIXEL_AE, "brightness"), math.log(0.07)
_RATE_SECONDS = 60
_LEAST_SILENCE, _SILENT_GAPS = 30, 5


class Event(BaseModel):
    """Times are in seconds since 1970."""

    kind: Literal["flagged", "black"]
    start: float
    end: float
    frames: int
    open: bool


class Pulse(BaseModel):
    seconds_since_seen: float
    silent: bool
    """For far longer than it has been of late."""
    images_a_minute: int
    minutes: list[tuple[int, int, int]]
    """Each one's number since 1970, its images, and how many of them were flagged."""
    events: list[Event]


class Pulses:
    """Recent frames lie in one ring. Once a minute, what they show is added to a second, which spans a day."""

    def __init__(self, rings: Rings) -> None:
        self._rings, self._minute, self._summed = rings, 0, set[tuple[str, str]]()

    def record(self, detector: str, source: str, entries: list[Entry]) -> None:
        now = time.time()
        if (minute := int(now // 60)) != self._minute:
            self._minute, self._summed = minute, set()
        if (detector, source) not in self._summed:
            self._summed.add((detector, source))
            self._sum_up(detector, source)
        frames = [(now, each.result["ood"], each.values.get(_BRIGHTNESS, 0) < _DARK) for each in entries]
        records = [each.tobytes() for each in np.array(frames, _FRAME)]
        self._rings.add(f"frames:{detector}", source, records, _RECENT_FRAMES)

    def of(self, detector: str, source: str) -> Pulse | None:
        if not len(frames := self._frames(detector, source)):
            return None
        minutes, events = self._history(detector, source, frames)
        since, gaps = time.time() - frames["time"][-1], np.diff(np.unique(frames["time"])[-100:])
        return Pulse(
            seconds_since_seen=max(0, since),
            silent=since > max(_LEAST_SILENCE, _SILENT_GAPS * np.quantile(gaps, 0.9) if len(gaps) else 0),
            images_a_minute=int(np.sum(frames["time"] > time.time() - _RATE_SECONDS)),
            minutes=minutes,
            events=events[::-1],
        )

    def _frames(self, detector: str, source: str) -> np.ndarray:
        return np.frombuffer(b"".join(self._rings.read(f"frames:{detector}", source)), _FRAME)

    def _sum_up(self, detector: str, source: str) -> None:
        if len(frames := self._frames(detector, source)):
            minutes, events = self._history(detector, source, frames)
            record = json.dumps([minutes, [event.model_dump() for event in events]]).encode()
            self._rings.add(f"history:{detector}", source, [record], 1)

    def _history(
        self, detector: str, source: str, frames: np.ndarray
    ) -> tuple[list[tuple[int, int, int]], list[Event]]:
        """What was summed up before, with what the recent frames add. Their start may be cut short."""
        summed, told = json.loads(b"".join(self._rings.read(f"history:{detector}", source)) or "[[], []]")
        minutes = {minute: (count, flagged) for minute, count, flagged in summed}
        numbers, rows = np.unique((frames["time"] // 60).astype(int), return_inverse=True)
        counts = zip(np.bincount(rows).tolist(), np.bincount(rows, frames["flagged"]).astype(int).tolist(), strict=True)
        for minute, found in zip(numbers.tolist(), counts, strict=True):
            minutes[minute] = max(found, minutes.get(minute, found))
        events = [Event(**each | {"open": False}) for each in told]
        for event in _events(frames):
            if earlier := [each for each in events if each.start <= event.end and event.start <= each.end]:
                event.start, event.frames = min(event.start, earlier[0].start), max(event.frames, earlier[0].frames)
            events = [each for each in events if each not in earlier] + [event]
        recent = [(minute, *minutes[minute]) for minute in sorted(minutes) if minute > time.time() / 60 - _MINUTES]
        return recent, sorted(events, key=lambda event: event.start)[-_SHOWN_EVENTS:]


def _events(frames: np.ndarray) -> list[Event]:
    """One opens after a few flagged frames in a row, and ends after as many that pass."""
    flagged, found = np.flatnonzero(frames["flagged"]), []
    for rows in np.split(flagged, np.flatnonzero(np.diff(flagged) > USUAL_PERSIST) + 1):
        in_a_row = rows[USUAL_PERSIST - 1 :] - rows[: max(0, len(rows) - USUAL_PERSIST + 1)] == USUAL_PERSIST - 1
        if in_a_row.any():
            own = frames[rows[in_a_row.argmax() :]]
            found.append(
                Event(
                    kind="black" if own["dark"][-USUAL_PERSIST:].all() else "flagged",
                    start=own["time"][0],
                    end=own["time"][-1],
                    frames=len(own),
                    open=bool(len(frames) - rows[-1] <= USUAL_PERSIST),
                )
            )
    return found[-_SHOWN_EVENTS:]
