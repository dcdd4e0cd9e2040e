"""`oodflow score`."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from oodflow.errors import InputError
from oodflow.progress import Progress
from oodflow.result_files import Row, csv_lines, jsonl_lines
from oodflow_cli import options
from oodflow_cli.terminal import note, printable, showing_progress, writing

if TYPE_CHECKING:
    from oodflow.inputs.data import Data

_HELD_PICTURES = 16


class Format(StrEnum):
    table = "table"
    csv = "csv"
    jsonl = "jsonl"


def score(
    detector: options.DetectorArgument,
    data: options.DataArgument,
    alpha: options.AlphaOption = None,
    format: Annotated[
        Format | None, Option(help="How to write the results. [default: by the suffix of --output, else table]")
    ] = None,
    output: Annotated[Path | None, Option(help="Write the results to this file.")] = None,
    explain: Annotated[bool, Option("--explain", help="Add reasons, and in JSON Lines a heat map.")] = False,
    overlays: Annotated[
        Path | None, Option(metavar="FOLDER", help="Write each flagged picture here, with its boxes and heat.")
    ] = None,
    fail_if_flagged: Annotated[
        bool, Option("--fail-if-flagged", help="Exit with status 3 if any image is flagged or unreadable.")
    ] = False,
    every: options.EveryOption = None,
    fps: options.FpsOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    events: Annotated[
        bool, Option("--events", help="Of a video: group the flags into events, and give those.")
    ] = False,
    persist: options.PersistOption = None,
    save: options.SaveOption = None,
    list_skipped: options.ListSkippedOption = False,
    url: Annotated[str | None, Option(help="Have this server do the work. Run it again to resume.")] = None,
    api_key: options.ApiKeyOption = None,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Give each image a score, a p-value and a verdict."""
    from oodflow_cli.overlays import OverlayFolder, drawing, require_apart, unexplained

    usual = Format.jsonl if events else Format.table
    format = format or Format.__members__.get(output.suffix[1:].lower() if output else "", usual)
    if explain and (url or format == Format.csv):
        raise InputError("--explain works without --url, and with --format table or jsonl")
    if (overlays or save) and url:
        raise InputError(f"{'--save' if save else '--overlays'} works without --url: a batch job keeps no heat maps")
    if (persist or save) and not events:
        raise InputError("--persist and --save are for --events")
    if events and (overlays or format == Format.csv):
        raise InputError("--events works with --format jsonl or table, and with --save in place of --overlays")
    folder = overlays or save
    require_apart(folder, data)
    options.list_skipped(list_skipped)
    images = options.open_data(data, every, fps, start, end)
    tally = Counter[str]()
    with ExitStack() as stack:
        file = stack.enter_context(writing(output))
        progress = stack.enter_context(showing_progress(bar=bool(output) or not sys.stdout.isatty()))
        if url:
            from oodflow_cli.remote import RemoteScorer
            from oodflow_cli.server import connected

            remote = RemoteScorer(stack.enter_context(connected(url, api_key)), detector, alpha)
            alpha = remote.alpha
            threshold = remote.threshold
            spaces = remote.spaces
            view = remote.view
            origin = remote.origin
        else:
            from oodflow.scorer import Scorer

            local = options.load(detector, store, device)
            scorer = Scorer(local, alpha, explain or bool(folder))
            alpha = scorer.alpha
            threshold = local.manifest.threshold
            spaces = local.manifest.space_names
            view = local.manifest.view
            origin = {"detector": local.name, "version": local.version}
        if view.vectors and (folder or events):
            raise InputError("this detector takes vectors, so it has no overlays or events")
        overlay_folder = OverlayFolder(folder, view.window) if folder else None

        def scored(given: "Data") -> Iterator[Row]:
            if url:
                rows = remote.score(given)
            elif overlay_folder and overlays:
                rows = (result.to_dict() for result in drawing(scorer, given, overlay_folder))
            else:
                rows = (each.result.to_dict() for each in scorer.stream(given, _HELD_PICTURES if save else None))
            return _counted((row | origin for row in rows), tally, progress)

        if events:
            from oodflow.monitoring.events import USUAL_PERSIST
            from oodflow_cli.events import line_of, of_videos, sightings

            seen = sightings(images, scored, view.model_copy(update={"resolution": None}), bool(save))
            lines = (line_of(each, overlay_folder, explain) for each in of_videos(seen, persist or USUAL_PERSIST))
            file.writelines(jsonl_lines(lines) if format == Format.jsonl else _event_lines(lines))
        else:
            file.writelines(_lines(scored(images) if explain else map(unexplained, scored(images)), format, spaces))
        if not tally:
            raise InputError(f"no images in {', '.join(data)} ({images.skipped} other files were skipped)")
    readable = tally["normal"] + tally["ood"]
    naming = " (--list-skipped names them)" if images.skipped and not list_skipped else ""
    by_alpha = f"at alpha {alpha:g} ({alpha * readable:.1f} expected by chance)"
    rule = by_alpha if threshold is None else f"above the threshold of {threshold:g}"
    note(
        f"{tally['ood']} of {readable} flagged {rule}; "
        f"{tally['error']} unreadable; {images.skipped} other files skipped{naming}."
    )
    if not readable:
        raise InputError(
            f"no image could be read: {'run it without --events for' if events else 'the results give'} the causes"
        )
    if fail_if_flagged and tally["normal"] < tally.total():
        raise Exit(options.FOUND_SOMETHING)


def _counted(rows: Iterable[Row], tally: Counter[str], progress: Progress) -> Iterator[Row]:
    for row in rows:
        tally[row["verdict"]] += 1
        progress("scored", tally.total(), 0)
        yield row


def _lines(rows: Iterable[Row], format: Format, spaces: list[str]) -> Iterator[str]:
    if format == Format.table:
        return _table_lines(rows)
    return csv_lines(rows, spaces, ["detector", "version"]) if format == Format.csv else jsonl_lines(rows)


def _table_lines(rows: Iterable[Row]) -> Iterator[str]:
    for index, row in enumerate(rows):
        if index == 0:
            yield f"{'verdict':7}  {'p-value':>8}  {'score':>9}  file\n"
        figures = " " * 19 if "error" in row else f"{row['p_value']:8.4f}  {row['score']:9.2f}"
        remark = row.get("error") or row.get("reason", "")
        if "kind" in row:
            remark = f"{row['kind']}: {remark}"
        if row.get("regions"):
            remark += ", at {},{},{},{}".format(*row["regions"][0]["box"])
        verdict = "OOD" if row["verdict"] == "ood" else row["verdict"]
        yield f"{verdict:7}  {figures}  " + printable(row["filename"] + (remark and f": {remark}")) + "\n"


def _event_lines(events: Iterable[Row]) -> Iterator[str]:
    yield f"{'event':7}  {'start':>9}  {'end':>9}  {'frames':>6}  worst frame\n"
    for event in events:
        worst = printable(": ".join(filter(None, (event["worst"]["filename"], event["worst"].get("reason")))))
        yield f"{event['kind']:7}  {event['start']:9.2f}  {event['end']:9.2f}  {event['frames']:6}  {worst}\n"
