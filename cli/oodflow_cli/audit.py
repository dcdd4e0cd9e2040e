"""`oodflow audit`."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from oodflow.extras import import_extra
from oodflow_cli import options
from oodflow_cli.terminal import printable, showing_progress, writing

if TYPE_CHECKING:
    from oodflow.auditing.findings import Findings

_OUTLIERS_PRINTED = 20


def audit(
    data: options.DataArgument,
    against: Annotated[
        list[str] | None, Option(metavar="DATA...", help="Another set, such as the test split, to find leaks to.")
    ] = None,
    format: options.FormatOption = options.Format.table,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page with the pictures.")] = None,
    every: options.EveryOption = None,
    fps: options.FpsOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Screen a data set for copies, outliers and unreadable files. There is nothing to fit first."""
    ours = options.open_data(data, every, fps, start, end)
    theirs = options.open_data(against, every, fps, start, end) if against else None
    render = import_extra("oodflow.auditing.report", "reports").render if report else None
    from oodflow.auditing import findings

    with writing(report) if report else nullcontext() as page, showing_progress() as progress:
        done = findings.audit(ours, theirs, device, progress)
        if page and render:
            page.write(render(done, printable(data[0]) + (f" and {len(data) - 1} more" if data[1:] else "")))
    if format == options.Format.json:
        print(done.findings.model_dump_json())
    else:
        print(*map(printable, _lines(done.findings, bool(against))), sep="\n")


def _lines(found: "Findings", with_leaks: bool) -> Iterator[str]:
    yield f"Images: {found.images}"
    yield f"Unreadable files: {len(found.unreadable)}"
    yield from (f"  {each.filename}: {each.error}" for each in found.unreadable)
    yield f"Groups of copies: {len(found.copies)}"
    yield from (f"  {'exact' if group.exact else 'near '}  {', '.join(group.files)}" for group in found.copies)
    if with_leaks:
        yield f"Leaks: {len(found.leaks)}"
        yield from (f"  {ours} is {theirs}" for ours, theirs in found.leaks)
    if not found.outliers:
        yield "There are too few different images to tell which are strange."
        return
    yield "The strangest images; in a clean set, these are merely the rarest:"
    yield from (f"  {each.score:6.1f}  {each.filename}: {each.reason}" for each in found.outliers[:_OUTLIERS_PRINTED])
