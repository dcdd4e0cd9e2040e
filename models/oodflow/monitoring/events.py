"""The rule that groups a camera's frames into events. Single flags at 1% would be several false alarms a minute.

The service, `watch` and `score --events` all use it.
"""

import uuid
import zlib
from collections import deque
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np

from oodflow.result_files import Row

if TYPE_CHECKING:
    from oodflow.inputs.decode import Picture

Kind = Literal["flagged", "black", "frozen", "unreadable"]
USUAL_PERSIST = 3

_BLACK_LEVEL = 24
_BLACK_SHARE = 0.998
_SAMPLE_SIDE = 16
_REMEMBERED_CHANGES = 200
_LEAST_CHANGES = 5
_STILL_SHARE = 0.1
"""A frame is still if it changes by under this share of the feed's own noise."""
_LEAST_NOISE = 0.05
"""In grey levels. A feed whose frames differ by less has no noise to go by."""
_UNSAMPLED_CHANGE = 1e-3
"""Stands for a change that lies between the sampled pixels."""


class _Duration(NamedTuple):
    """Either limit is enough, since frames that come in one request share one time."""

    seconds: float
    frames: int


_AT_ONCE = _Duration(0, 0)
_FROZEN = _Duration(1, 100)
_FROZEN_WITHOUT_NOISE = _Duration(30, 900)
"""A codec can make a quiet scene repeat exactly, so a feed without noise gets far longer."""


class FrameSample(NamedTuple):
    """What the rule needs of a frame's pixels. It is small, so that a worker can send it with each result."""

    black: bool
    checksum: int
    pixels: str
    """The green channel at up to 16 x 16 points, in hexadecimal. Points keep the noise that means would smooth."""

    @classmethod
    def of(cls, overview: np.ndarray) -> Self:
        """`overview` is uint8, H x W x 3."""
        coarse = overview[::4, ::4]
        black = np.count_nonzero(coarse < _BLACK_LEVEL) >= _BLACK_SHARE * coarse.size
        down, across = (-(-side // _SAMPLE_SIDE) for side in overview.shape[:2])
        points = overview[::down, ::across, 1]
        return cls(bool(black), zlib.crc32(overview.tobytes()), points.tobytes().hex())

    def change_from(self, other: Self) -> float:
        """The mean absolute difference, in grey levels. It is 0 only for identical frames."""
        if self == other:
            return 0
        if len(self.pixels) != len(other.pixels):
            return 255
        own, others = (np.frombuffer(bytes.fromhex(each.pixels), np.uint8) for each in (self, other))
        total = int(np.abs(own.astype(np.int16) - others).sum())
        return max(total / len(own), _UNSAMPLED_CHANGE)


class Sighting(NamedTuple):
    """One scored frame."""

    row: Row
    """Its result."""
    sample: FrameSample | None = None
    """None for a vector, and for a frame that could not be read."""
    picture: "Picture | None" = None


@dataclass
class Event:
    """A run of frames with one trouble. Flagged and black frames may share an event."""

    start: float
    end: float
    worst: Sighting
    """The frame with the highest score."""
    latest: Kind
    """The kind of its last frame."""
    counts: dict[Kind, int] = field(default_factory=dict)
    open: bool = False
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def kind(self) -> Kind:
        """That of most of its frames."""
        return max(self.counts, key=self.counts.__getitem__)

    @property
    def frames(self) -> int:
        return sum(self.counts.values())

    def to_dict(self) -> Row:
        return {
            "kind": self.kind,
            "open": self.open,
            "start": self.start,
            "end": self.end,
            "frames": self.frames,
            "counts": dict(self.counts),
            "worst": self.worst.row,
        }


class EventTracker:
    """Follows one camera. An event opens after `persist` frames in a row, and ends after as many without its cause.

    >>> tracker = EventTracker()
    >>> flagged = Sighting({"verdict": "ood", "score": 9.0})
    >>> [[event.kind for event in tracker.add(flagged, time)] for time in range(3)]
    [[], [], ['flagged']]
    """

    def __init__(self, persist: int = USUAL_PERSIST, may_freeze: bool = True) -> None:
        self.last_sample: FrameSample | None = None
        self._may_freeze = may_freeze
        self._flags = _Run(persist)
        self._stills = _Run(persist)
        self._errors = _Run(persist)
        self._changes: deque[float] = deque(maxlen=_REMEMBERED_CHANGES)
        self._had_light = False

    @property
    def open(self) -> list[Event]:
        return [run.event for run in self._runs if run.event and run.event.open]

    @property
    def flags(self) -> Event | None:
        """The current run of flagged frames, even if it is still too short to be open."""
        return self._flags.event

    def add(self, seen: Sighting, time: float) -> list[Event]:
        """Take the next frame. Returns the events that it opens or ends, which `open` tells apart."""
        if seen.row["verdict"] == "error":
            changed = [self._errors.hit(seen, time, "unreadable")]
        else:
            changed = [self._errors.miss(), self._add_flag(seen, time), self._add_stillness(seen, time)]
        return [event for event in changed if event]

    def close(self) -> list[Event]:
        """End the open events, and return them."""
        ended = [run.close() for run in self._runs]
        return [event for event in ended if event]

    def state(self) -> dict[str, Any]:
        """What `restore` needs, for JSON. It holds no pixels, so it leaves out `last_sample`."""
        changes = [round(change, 4) for change in self._changes]
        return {"runs": [run.state() for run in self._runs], "changes": changes, "had_light": self._had_light}

    def restore(self, state: dict[str, Any]) -> None:
        for run, stored in zip(self._runs, state["runs"], strict=True):
            run.restore(stored)
        self._changes.extend(state["changes"])
        self._had_light = state["had_light"]

    @property
    def _runs(self) -> tuple["_Run", ...]:
        return self._flags, self._stills, self._errors

    def _add_flag(self, seen: Sighting, time: float) -> Event | None:
        black = seen.sample is not None and seen.sample.black
        self._had_light |= not black
        if seen.row["verdict"] == "ood" or (black and self._had_light):
            return self._flags.hit(seen, time, "black" if black else "flagged")
        return self._flags.miss()

    def _add_stillness(self, seen: Sighting, time: float) -> Event | None:
        last = self.last_sample
        self.last_sample = seen.sample
        if not (self._may_freeze and last and seen.sample):
            return None
        needed = self._stillness(seen.sample.change_from(last))
        if needed and not seen.sample.black:
            return self._stills.hit(seen, time, "frozen", needed)
        return self._stills.miss()

    def _stillness(self, change: float) -> _Duration | None:
        """How long a change this small must last to count as frozen, or None if the frame has moved."""
        if change < 2 * _LEAST_NOISE and len(self._changes) >= _LEAST_CHANGES:
            noise = sorted(self._changes)[len(self._changes) // 10]
            if noise >= _LEAST_NOISE and change < _STILL_SHARE * noise:
                return _FROZEN
        self._changes.append(change)
        return _FROZEN_WITHOUT_NOISE if change == 0 else None


class _Run:
    """Frames with one cause. `hit` and `miss` return the event at the moments when it opens and ends."""

    def __init__(self, persist: int) -> None:
        self.event: Event | None = None
        self._persist = persist
        self._misses = 0

    def hit(self, seen: Sighting, time: float, kind: Kind, needed: _Duration = _AT_ONCE) -> Event | None:
        self._misses = 0
        if self.event is None:
            self.event = Event(time, time, seen, kind)
        event = self.event
        event.end = max(event.end, time)
        event.latest = kind
        event.counts[kind] = event.counts.get(kind, 0) + 1
        if seen.row.get("score", 0) > event.worst.row.get("score", 0):
            event.worst = seen
        if event.open or event.frames < self._persist:
            return None
        event.open = event.end - event.start >= needed.seconds or event.frames >= needed.frames
        return event if event.open else None

    def miss(self) -> Event | None:
        if self.event is None:
            return None
        self._misses += 1
        if self.event.open and self._misses < self._persist:
            return None
        return self.close()

    def close(self) -> Event | None:
        event = self.event
        self.event = None
        if event is None or not event.open:
            return None
        event.open = False
        return event

    def state(self) -> dict[str, Any] | None:
        if self.event is None:
            return None
        event = {each.name: getattr(self.event, each.name) for each in fields(Event)}
        return {"misses": self._misses, "event": event | {"worst": self.event.worst.row}}

    def restore(self, state: dict[str, Any] | None) -> None:
        if state:
            self._misses = state["misses"]
            self.event = Event(**state["event"] | {"worst": Sighting(state["event"]["worst"])})
