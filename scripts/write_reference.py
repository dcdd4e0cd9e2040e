"""Write docs/reference from the code's own help and docstrings. A test fails while those pages are out of date."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from enum import EnumType
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer.main

import oodflow
import oodflow_client
from oodflow.config import FitConfig, ThresholdTarget
from oodflow.options import options_of
from oodflow_cli.main import app

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
_NOTICE = "<!-- Written by scripts/write_reference.py. Change the code, and run that. -->"
_PUBLIC = {
    oodflow.Detector: "fit load export calibrate teach score stream drift sample spaces lessons precision alpha "
    "false_alarm_interval smallest_flaw",
    oodflow.Store: "save load names versions resolve promote delete",
}
"""Their other members serve the command, the service and the worker, and may change."""
_SHARED = ("--every", "--fps", "--start", "--end", "--list-skipped", "--store", "--device")
"""Options that mean the same for every command, and are described once."""
_OPTIONS = {(oodflow.Detector, "fit"): FitConfig, (oodflow.Detector, "teach"): ThresholdTarget}


def pages() -> dict[str, str]:
    python = [oodflow.Detector, oodflow.Store, oodflow.Result, oodflow.OodflowError, oodflow_client.Client]
    found = {
        "commands.md": ["# Commands", *_commands(typer.main.get_command(app), "oodflow")],
        "python.md": ["# Python", *(block for each in python for block in _class(each))],
    }
    return {name: "\n\n".join(filter(None, [_NOTICE, *blocks])) + "\n" for name, blocks in found.items()}


def _commands(command: Any, path: str) -> Iterator[str]:
    yield from (f"## {path}", inspect.cleandoc(command.help))
    shown = [option for option in command.params if not option.hidden]
    own = [option for option in shown if option.opts[0] not in _SHARED]
    if own:
        yield _table(own)
    if len(own) < len(shown):
        flags = ", ".join(f"`{option.opts[0]}`" for option in shown if option not in own)
        yield f"It also takes {flags}."
    if path == "oodflow":
        yield "Several commands share these options."
        yield _table([option for option in command.commands["fit"].params if option.opts[0] in _SHARED])
    for name, child in getattr(command, "commands", {}).items():
        yield from _commands(child, f"{path} {name}")


def _table(options: list[Any]) -> str:
    return "\n".join(["| Argument or option | What it is | Default |", "| --- | --- | --- |", *map(_row, options)])


def _row(option: Any) -> str:
    flags = [flag for flag in (*option.opts, *option.secondary_opts) if flag.startswith("-")]
    value = option.metavar or _choices(option.type_descriptor.annotation)
    name = " ".join(filter(None, [", ".join(flags), value.replace("|", " or ")])) or option.name.upper()
    words, _, stated = (option.help or "").partition("[default: ")
    default = "" if option.default is None or option.default is False else str(option.default)
    default = "required" if option.required else stated.removesuffix("]") or default.replace("True", "on")
    return f"| `{name}` | {words.strip()} | {default} |"


def _choices(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return "|".join(get_args(kind))
    return "|".join(kind) if isinstance(kind, EnumType) else ""


def _class(owner: type) -> Iterator[str]:
    yield from (f"## {owner.__module__.partition('.')[0]}.{owner.__name__}", inspect.cleandoc(owner.__doc__ or ""))
    fields = getattr(owner, "model_fields", None)
    if fields:
        yield (
            "Its fields are "
            + ", ".join(f"`{name}`" for name in fields | owner.model_computed_fields)
            + ". [The HTTP API](../api.md#results) explains them."
        )
    if owner in (oodflow.Store, oodflow_client.Client):
        yield _signature(owner.__init__).replace("__init__", owner.__name__).replace(" -> None", "")
    for name in _PUBLIC[owner].split() if owner in _PUBLIC else vars(owner):
        member = vars(owner)[name]
        function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        if not name.startswith("_") and inspect.isfunction(function):
            yield f"### {owner.__name__}.{name}"
            yield from (_signature(function, isinstance(member, property)), inspect.getdoc(function) or "")
            if (owner, name) in _OPTIONS:
                rows = (
                    f"| `{each.name}` | {each.help} | `{each.default!r}` |"
                    for each in options_of(_OPTIONS[owner, name])
                )
                yield "\n".join(["| Option | What it is | Default |", "| --- | --- | --- |", *rows])


def _signature(function: Any, is_property: bool = False) -> str:
    """A function's signature as the source has it, since at run time the names of type aliases are lost."""
    node: Any = ast.parse(textwrap.dedent(inspect.getsource(inspect.unwrap(function)))).body[0]
    del node.args.args[0]  # self, or the client's session
    returns = ast.unparse(node.returns)
    arguments = ast.unparse(node.args)
    returns = returns.removeprefix("Steps[")[:-1] if returns.startswith("Steps[") else returns
    line = f"{node.name}: {returns}" if is_property else f"{node.name}({arguments}) -> {returns}"
    return f"```text\n{textwrap.fill(line, 100, subsequent_indent='    ')}\n```"


if __name__ == "__main__":
    for page, text in pages().items():
        (FOLDER / page).write_text(text)
