"""The entry point: it lists the commands, and turns every mistake into one line."""

import os
import sys
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer
from pydantic import ValidationError

from oodflow.errors import OodflowError
from oodflow.inputs.limits import lift_pillows_limit
from oodflow.inputs.sources import urls
from oodflow_cli import (
    audit,
    drift,
    evaluate,
    export,
    fit,
    history,
    measure,
    sample,
    score,
    serve,
    teach,
    versions,
    watch,
)
from oodflow_cli.options import Lists

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    fit.fit,
    fit.calibrate,
    teach.teach,
    score.score,
    watch.watch,
    drift.drift,
    audit.audit,
    evaluate.evaluate,
):
    app.command(cls=Lists)(command)
for other in (sample.sample, export.export, export.import_):
    app.command(other.__name__.rstrip("_"))(other)
for command_on_store in (
    versions.detectors,
    versions.promote,
    versions.delete,
    history.history,
    serve.serve,
    serve.worker,
):
    app.command()(command_on_store)
app.add_typer(measure.app, name="measure")


@app.callback(invoke_without_command=True)
def options(
    context: typer.Context, show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Tell whether images are out of distribution.

    DATA is an image, a video, a folder, a .zip or .tar(.gz), an .npz or .npy array, an IDX file, or a list of paths
    in a .txt or .csv file; clip.mp4#120 is one frame. DETECTOR is NAME or NAME@VERSION; `demo` is always there.
    """
    if show_version or context.invoked_subcommand is None:
        typer.echo(version("oodflow") if show_version else context.get_help())
        raise typer.Exit


def main() -> None:
    lift_pillows_limit()
    try:
        sys.exit(app(standalone_mode=False, prog_name="oodflow"))
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        _fail(f"{error.format_message().rstrip('.')}. See '{context.command_path if context else 'oodflow'} --help'", 2)
    except ValidationError as error:
        field, message = str(error.errors()[0]["loc"][0]), error.errors()[0]["msg"]
        _fail(f"--{field.replace('_', '-')} (OODFLOW_{field.upper()}): {message}", 2)
    except OodflowError as error:
        _fail(str(error), 1)
    except BrokenPipeError:  # as under `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except MemoryError:
        _fail("the process ran out of memory: allow it more", 1)
    except (typer.Abort, KeyboardInterrupt):
        _fail("interrupted", 130)


def _fail(message: str, status: int) -> NoReturn:
    print(f"oodflow: {' '.join(_without_secrets(message).splitlines())}", file=sys.stderr)
    sys.exit(status)


def _without_secrets(message: str) -> str:
    """A message may quote an argument, such as a camera's address that was given in the wrong place."""
    for argument in sys.argv[1:]:
        value = argument.partition("=")[2] if argument.startswith("--") else argument
        is_stream = value.lower().startswith(("rtsp", "http")) and urls.is_url(value)
        if is_stream or (urls.is_url(value) and "@" in value and not os.path.exists(value)):
            for quoted in (value, repr(value)[1:-1], value.replace("//", "/"), value.partition("@")[0]):
                message = message.replace(quoted, urls.without_secrets(value))
    return message
