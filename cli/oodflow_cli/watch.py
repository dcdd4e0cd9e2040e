"""`oodflow watch`."""

import json
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from oodflow.errors import InputError
from oodflow.result_files import Row
from oodflow_cli import options
from oodflow_cli.terminal import note
from oodflow_worker.settings import LimitSettings

if TYPE_CHECKING:
    from oodflow.inputs.data import Data
    from oodflow.inputs.view import View
    from oodflow.monitoring.events import Sighting
    from oodflow_cli.feeds.arrival import Arrival
    from oodflow_cli.overlays import OverlayFolder

_Score = Callable[["Data"], Iterator[Row]]


def watch(
    detector: options.DetectorArgument,
    feed: Annotated[
        str, Argument(metavar="SOURCE", help="An rtsp:// or http:// stream, a camera such as /dev/video0, or a folder.")
    ],
    alpha: options.AlphaOption = None,
    persist: options.PersistOption = None,
    events: Annotated[bool, Option("--events", help="Print only events, as they open and end.")] = False,
    save: options.SaveOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    ca_file: Annotated[
        Path | None, Option(metavar="FILE.pem", help="Trust these certificates for the stream. [default: the system's]")
    ] = None,
    verify_tls: Annotated[bool, Option(help="Check the certificate of an https:// or rtsps:// stream.")] = True,
    url: Annotated[str | None, Option(help="Have this server do the scoring.")] = None,
    source: Annotated[str | None, Option(help="With --url: this camera's name on the server.")] = None,
    api_key: options.ApiKeyOption = None,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Follow a live source until stopped, and print results and events as JSON Lines."""
    if source and not url:
        raise InputError("--source names this camera to a server: give --url too")
    if (start or end) and not os.path.isfile(feed):
        raise InputError("--start and --end cut a video file, and this source is none")
    from oodflow.inputs.data import Data
    from oodflow.inputs.formats.multiframe import FrameSampling
    from oodflow_cli.events import sightings
    from oodflow_cli.feeds.folder import Folder
    from oodflow_cli.feeds.stream import Stream
    from oodflow_cli.overlays import OverlayFolder, require_apart

    limits = LimitSettings().image_limits
    stopping = threading.Event()
    is_folder = os.path.isdir(feed)
    span = FrameSampling(start=start, end=end)
    stream = None if is_folder else Stream(feed, limits, stopping, span, ca_file, verify_tls)
    require_apart(save, [feed])
    with ExitStack() as stack:
        score: _Score
        if url:
            from oodflow_cli.remote import LiveScorer
            from oodflow_cli.server import connected

            client = stack.enter_context(connected(url, api_key, patience=0))
            remote = LiveScorer(client, detector, alpha, source, bool(save), stopping, patient=is_folder)
            score = remote.score
            view = remote.view
        else:
            score, view = _local(detector, store, device, alpha, bool(save))
        if view.vectors:
            raise InputError("this detector takes vectors, and a source gives images")
        arrivals = stream or Folder(feed, limits, view, stopping)
        overlay_folder = OverlayFolder(save, view.window, replacing=False) if save else None
        for number in (signal.SIGINT, signal.SIGTERM):
            # In a thread, since a handler that sets an event can deadlock a main thread that waits on it.
            signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())
        note(f"Watching {stream.name if stream else feed}. Stop with Ctrl-C.")

        def look(arrival: "Arrival") -> "Sighting":
            (seen,) = sightings(Data([arrival.item], limits), score, view, bool(save))
            when = datetime.now(UTC).isoformat(timespec="milliseconds")
            return seen._replace(row=seen.row | {"skipped": arrival.skipped, "scored_at": when})

        for line in _lines(map(look, arrivals), persist, overlay_folder, only_events=events, may_freeze=not is_folder):
            print(json.dumps(line), flush=True)


def _local(detector: str, store: str | None, device: str, alpha: float | None, explain: bool) -> tuple[_Score, "View"]:
    from oodflow.scorer import Scorer

    model = options.load(detector, store, device)
    scorer = Scorer(model, alpha, explain)
    view = model.manifest.view.model_copy(update={"resolution": None})
    origin = {"detector": model.name, "version": model.version}
    return lambda data: (each.result.to_dict() | origin for each in scorer.stream(data, 1)), view


def _lines(
    seen: Iterable["Sighting"],
    persist: int | None,
    overlay_folder: "OverlayFolder | None",
    only_events: bool,
    may_freeze: bool,
) -> Iterator[Row]:
    from oodflow.monitoring.events import USUAL_PERSIST, EventTracker
    from oodflow_cli.events import line_of
    from oodflow_cli.overlays import unexplained

    tracker = EventTracker(persist or USUAL_PERSIST, may_freeze)
    scored = 0
    skipped = 0
    for frame in seen:
        changed = tracker.add(frame, frame.row["time"]) if "time" in frame.row else []
        scored += 1
        skipped += frame.row["skipped"]
        if not only_events:
            yield unexplained(frame.row) | ({"event": tracker.open[0].kind} if tracker.open else {})
        for event in changed:
            if event.open:
                note(f"An event began at {event.start:.1f} s: {event.worst.row.get('reason') or event.kind}")
            if only_events or not event.open:  # otherwise the frame's own line has announced it
                yield line_of(event, overlay_folder)
    yield from (line_of(event, overlay_folder) for event in tracker.close())
    note(f"{scored} frames scored, and {skipped} skipped.")
