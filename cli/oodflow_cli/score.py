"""`oodflow score`."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from oodflow.errors import InputError
from oodflow.progress import Progress
from oodflow.verdicts.lines import Row, csv_lines, jsonl_lines
from oodflow_cli import options
from oodflow_cli.terminal import note, printable, showing_progress, writing

_UNEXPLAINED = dict.fromkeys(("reasons", "heatmap", "local_rank"))


class Format(StrEnum):
    table = "table"
    csv = "csv"
    jsonl = "jsonl"


def score(
    detector: options.DetectorArgument,
    data: options.DataArgument,
    alpha: options.AlphaOption = None,
    format: Annotated[Format | None, Option(help="[default: by the suffix of --output, else table]")] = None,
    output: Annotated[Path | None, Option(help="Write the results to this file.")] = None,
    explain: Annotated[bool, Option("--explain", help="Add reasons, and in JSON Lines a heat map.")] = False,
    overlays: Annotated[
        Path | None, Option(metavar="FOLDER", help="Write each flagged picture here, with its boxes and heat.")
    ] = None,
    url: Annotated[str | None, Option(help="Have this server do the work. Run it again to resume.")] = None,
    api_key: Annotated[str | None, Option(envvar="OODFLOW_API_KEY", help="For --url.")] = None,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Give each image a score, a p-value and a verdict."""
    format = format or Format.__members__.get(output.suffix[1:].lower() if output else "", Format.table)
    if explain and (url or format == Format.csv):
        raise InputError("--explain works without --url, and with --format table or jsonl")
    if overlays and url:
        raise InputError("--overlays works without --url: a batch job keeps no heat maps")
    if overlays and any(overlays.resolve().is_relative_to(Path(path).resolve()) for path in data):
        raise InputError(f"{overlays} lies among the images, so its overlays would be scored too: name another folder")
    images, tally = options.open_data(data), Counter[str]()
    with writing(output) as file, showing_progress(bar=bool(output) or not sys.stdout.isatty()) as progress:
        if url:
            from oodflow_cli.remote import RemoteScorer

            remote = RemoteScorer(url, api_key, detector, alpha)
            alpha, spaces, rows = remote.alpha, remote.spaces, remote.score(images)
        else:
            from oodflow.scorer import Scorer
            from oodflow_cli.overlays import drawing

            scorer = Scorer(local := options.load(detector, store, device), alpha, explain or bool(overlays))
            results = drawing(scorer, images, overlays) if overlays else (each.result for each in scorer.stream(images))
            alpha, spaces = scorer.alpha, local.manifest.space_names
            rows = (
                (result if explain or not overlays else result.model_copy(update=_UNEXPLAINED)).to_dict()
                for result in results
            )
        file.writelines(_lines(_counted(rows, tally, progress), format, spaces))
        if not tally:
            raise InputError(f"no images in {', '.join(data)} ({images.skipped} other files were skipped)")
    scored = tally["normal"] + tally["OOD"]
    note(
        f"{tally['OOD']} of {scored} flagged at alpha {alpha:g} ({alpha * scored:.1f} expected by chance); "
        f"{tally['error']} unreadable; {images.skipped} other files skipped."
    )
    if not scored:
        raise InputError("no image could be read: the results give the causes")


def _verdict(row: Row) -> str:
    return "error" if "error" in row else "OOD" if row["ood"] else "normal"


def _counted(rows: Iterable[Row], tally: Counter[str], progress: Progress) -> Iterator[Row]:
    for row in rows:
        tally[_verdict(row)] += 1
        progress("scored", tally.total(), 0)
        yield row


def _lines(rows: Iterable[Row], format: Format, spaces: list[str]) -> Iterator[str]:
    if format == Format.table:
        return _table_lines(rows)
    return csv_lines(rows, spaces) if format == Format.csv else jsonl_lines(rows)


def _table_lines(rows: Iterable[Row]) -> Iterator[str]:
    for index, row in enumerate(rows):
        if index == 0:
            yield f"{'verdict':7}  {'p-value':>8}  {'score':>9}  file\n"
        figures = " " * 19 if "error" in row else f"{row['p_value']:8.4f}  {row['score']:9.2f}"
        remark = row.get("error") or row.get("reason", "")
        if regions := row.get("regions"):
            remark += ", at {},{},{},{}".format(*regions[0]["box"])
        yield f"{_verdict(row):7}  {figures}  " + printable(row["filename"] + (remark and f": {remark}")) + "\n"
