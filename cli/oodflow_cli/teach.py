"""`oodflow teach`."""

from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand

from oodflow.plan import Aim
from oodflow.storage.names import check_new_name, parse
from oodflow_cli import options, saving
from oodflow_cli.terminal import showing_progress

_LISTS = ("--fine", "--defect")


class Command(TyperCommand):
    """Reads `--fine a b` as `--fine a --fine b`, since a shell expands `*.jpg` to that."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelled_out: list[str] = []
        option = ""
        for argument in args:
            if argument.startswith("-"):
                option = argument.partition("=")[0]
            elif option in _LISTS and spelled_out[-1] != option:
                spelled_out.append(option)
            spelled_out.append(argument)
        return super().parse_args(ctx, spelled_out)


def teach(
    detector: options.DetectorArgument,
    fine: Annotated[list[str] | None, Option(metavar="DATA...", help="Good images that were flagged.")] = None,
    defect: Annotated[list[str] | None, Option(metavar="DATA...", help="Known defects.")] = None,
    alpha: options.DefaultAlphaOption = None,
    catch: Annotated[
        float | None, Option(metavar="SHARE", help="Store the least alpha that catches this share of known defects.")
    ] = None,
    name: options.OtherNameOption = None,
    promote: options.PromoteOption = True,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Make a new version that has learned from corrections. Promoting the old one undoes it."""
    name, aim = check_new_name(name or parse(detector)[0]), Aim(alpha, catch)
    good, bad = (options.open_data(paths) if paths else None for paths in (fine, defect))
    target = saving.writable(store)
    with showing_progress() as progress:
        taught = options.load(detector, store, device).taught(good, bad, aim, progress)
    saving.save(target, taught, name, promote, saving.lesson_notes)
