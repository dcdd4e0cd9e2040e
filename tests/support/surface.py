"""The public names, one a line: what the manual's reference shows of Python and the command, and the HTTP routes."""

import inspect
import re

import typer.main

import oodflow
import oodflow_client
from oodflow_cli.main import app
from support.processes import ROOT

_MANUAL = ROOT / "docs"


def public_surface(openapi):
    return sorted({*_python(), *_commands(typer.main.get_command(app), "oodflow"), *_http(openapi)})


def shown_by_the_manual(surface):
    """A surface without the fields of answers that the manual does not name. This is what a release freezes."""
    spans = (span for page in _MANUAL.rglob("*.md") for span in re.findall(r"`[^`\n]+`", page.read_text()))
    named = {f"field {word}" for span in spans for word in re.findall(r"\w+", span)}
    return [line for line in surface if line in named or not line.startswith("field ")]


def _python():
    yield from (f"python {name}" for name in oodflow.__all__)
    fields = [*oodflow.Result.model_fields, *oodflow.Result.model_computed_fields, oodflow.Result.to_dict.__name__]
    yield from (f"python Result.{name}" for name in fields)
    yield from (f"python oodflow_client.{name}" for name in oodflow_client.__all__)
    documented = re.findall(r"^### (\S+)", (_MANUAL / "reference/python.md").read_text(), re.MULTILINE)
    for owner in (oodflow.Detector, oodflow.Store, oodflow_client.Client, oodflow_client.AsyncClient):
        for name, member in inspect.getmembers(owner):
            path = f"{owner.__name__}.{name}"
            # The reference describes AsyncClient by Client, and `aclose` by `close`.
            if path.removeprefix("Async").replace(".aclose", ".close") in documented:
                yield f"python {path}"
                arguments = inspect.signature(member).parameters if callable(member) else ()
                yield from (f"python {path} {argument}" for argument in arguments if argument != "self")


def _commands(command, path):
    """Each flag under its command. Nobody types the name of a positional argument, so those are left out."""
    flags = (flag for option in command.params for flag in (*option.opts, *option.secondary_opts))
    yield from (f"{path} {flag}" for flag in flags if flag.startswith("-"))
    for name, child in getattr(command, "commands", {}).items():
        yield from _commands(child, f"{path} {name}")


def _http(openapi):
    for route, methods in openapi["paths"].items():
        for method, operation in methods.items():
            path = f"{method.upper()} {route}"
            yield path
            yield from (f"{path} {parameter['name']}" for parameter in operation.get("parameters", ()))
    for schema in openapi["components"]["schemas"].values():
        yield from (f"field {field}" for field in schema.get("properties", ()))
