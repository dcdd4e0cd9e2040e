"""What `watch` and `score --events` share: an event's line, and its picture."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from oodflow.errors import InputError
from oodflow.inputs.data import Data
from oodflow.inputs.decode import decode
from oodflow.inputs.items import Item
from oodflow.inputs.view import View
from oodflow.monitoring.events import Event, EventTracker, FrameSample, Sighting
from oodflow.result_files import Row
from oodflow.results import Result
from oodflow_cli.overlays import OverlayFolder, unexplained


def sightings(
    images: Data, score: Callable[[Data], Iterable[Row]], view: View, with_pictures: bool
) -> Iterator[Sighting]:
    """`score` gives one row for each item, and may read a few ahead."""
    waiting = deque[Sighting]()

    def remembered() -> Iterator[Item]:
        for item in images:
            sample = None
            picture = None
            try:
                picture = item.read()
                sample = FrameSample.of(decode(picture, images.limits, view).overview)
                item = Item(item.name, Item.holding("", picture).read, time=item.time)
            except InputError as error:
                item = item.failing(error)
            waiting.append(Sighting({}, sample, picture if with_pictures else None))
            yield item

    for row in score(Data(remembered(), images.limits)):
        yield waiting.popleft()._replace(row=row)


def of_videos(seen: Iterable[Sighting], persist: int) -> Iterator[Event]:
    """Each video's events, as they end."""
    for _, frames in groupby(seen, lambda each: each.row["filename"].rpartition("#")[0]):
        tracker = EventTracker(persist)
        for frame in frames:
            if "time" in frame.row:
                yield from (event for event in tracker.add(frame, frame.row["time"]) if not event.open)
            elif "error" not in frame.row:
                raise InputError(f"--events is for videos, and {frame.row['filename']} is a still image")
        yield from tracker.close()


def line_of(event: Event, overlay_folder: OverlayFolder | None, explain: bool = False) -> Row:
    """An event that has ended gets its worst frame drawn into the folder."""
    worst = event.worst
    line = event.to_dict() | {"worst": worst.row if explain else unexplained(worst.row)}
    if overlay_folder and worst.picture is not None and not event.open and "error" not in worst.row:
        line["picture"] = str(overlay_folder.add(worst.picture, Result(**worst.row)))
    return line
