"""Arguments that several commands take."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from oodflow import options as declared
from oodflow_cli.terminal import Notes
from oodflow_worker.settings import LimitSettings

if TYPE_CHECKING:
    from oodflow.detector import Detector
    from oodflow.inputs.data import Data

FOUND_SOMETHING = 3
"""The exit status for drift, for a missed target, or for a flag with --fail-if-flagged."""

DataArgument = Annotated[list[str], Argument(metavar="DATA...", help="Images, videos, folders, archives or lists.")]
DetectorArgument = Annotated[str, Argument(metavar="DETECTOR", help="NAME, or NAME@VERSION.")]
StoreOption = Annotated[
    str | None,
    Option(envvar="OODFLOW_STORE", help="A folder, or s3://bucket/prefix. [default: ~/.local/share/oodflow]"),
]
DeviceOption = Annotated[str, Option(envvar="OODFLOW_DEVICE", help="auto, cpu or cuda:N.")]
SeedOption = Annotated[int, Option(help="The same seed and images give the same detector on one machine.")]
DrawOption = Annotated[int, Option("--seed", min=0, max=2**32 - 1, help="The same seed gives the same draw.")]
PromoteOption = Annotated[bool, Option(help="Make the new version the current one.")]
AlphaOption = Annotated[float | None, Option(help="The false-alarm rate. [default: the detector's, usually 0.01]")]
OtherNameOption = Annotated[str | None, Option(help="Store the result under another name.")]
UrlOption = Annotated[str | None, Option(help="Have this server do it, in its own store.")]
AdminKeyOption = Annotated[
    str | None, Option("--api-key", envvar=["OODFLOW_ADMIN_KEY", "OODFLOW_API_KEY"], help="The admin key, for --url.")
]
ApiKeyOption = Annotated[str | None, Option(envvar="OODFLOW_API_KEY", help="For --url.")]
EveryOption = Annotated[int | None, Option(metavar="N", help="Take each Nth frame of a video.")]
FpsOption = Annotated[float | None, Option(metavar="F", help="Take this many frames a second of a video.")]
StartOption = Annotated[float | None, Option(metavar="SECONDS", help="Take a video from this time on.")]
EndOption = Annotated[float | None, Option(metavar="SECONDS", help="Take a video up to this time.")]
ListSkippedOption = Annotated[bool, Option("--list-skipped", help="Name each file that is passed over.")]
PersistOption = Annotated[
    int | None, Option(min=1, metavar="N", help="Flagged frames in a row that open an event. [default: 3]")
]
SaveOption = Annotated[
    Path | None, Option(metavar="FOLDER", help="Write each event's worst frame here, with its boxes.")
]


class Format(StrEnum):
    table = "table"
    json = "json"


FormatOption = Annotated[Format, Option(help="A table for people, or JSON for programs.")]


class Lists(TyperCommand):
    """Reads `--fine a b` as `--fine a --fine b`, since a shell expands `*.jpg` to that."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelled_out: list[str] = []
        option = ""
        for argument in args:
            if argument.startswith("-"):
                option = argument.partition("=")[0]
            elif option in ("--fine", "--defect", "--against", "--in", "--out") and spelled_out[-1] != option:
                spelled_out.append(option)
            spelled_out.append(argument)
        return super().parse_args(ctx, spelled_out)


def as_flag(option: declared.Option) -> tuple[Any, Any]:
    """The annotation and default with which Typer takes an option of a fit or a lesson."""
    names = [f"--{option.alias}"] if option.alias else []
    flag = Option(*names, help=option.help, metavar=option.metavar)
    return Annotated[option.text_type or option.annotation, flag], None if option.text_type else option.default


def load(detector: str, store: str | None, device: str) -> "Detector":
    from oodflow.store import Store

    return Store(store).load(detector, device=device)


def open_data(
    paths: list[str],
    every: int | None = None,
    fps: float | None = None,
    start: float | None = None,
    end: float | None = None,
    for_fit: bool = False,
) -> "Data":
    """Every path is checked first, so that a typing mistake in the last does not waste the work on the others."""
    from oodflow.inputs.data import Data
    from oodflow.inputs.formats.multiframe import FrameSampling
    from oodflow.inputs.sources import fragments
    from oodflow.inputs.sources.reader import no_such_file

    for path in paths:
        if not fragments.exists(path):
            raise no_such_file(path)
    return Data(paths, LimitSettings().image_limits, sampling=FrameSampling(every, fps, for_fit, start, end))


def list_skipped(wanted: bool) -> None:
    skips = logging.getLogger("oodflow.skipped")
    skips.handlers = [Notes("skipped: ")] if wanted else []
    skips.setLevel(logging.INFO if wanted else logging.NOTSET)
