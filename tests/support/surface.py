"""Every public name, one a line: Python's members and arguments, the command's flags, and the routes' fields."""

import inspect

import typer.main

import oodflow
import oodflow_client
from oodflow_cli.main import app


def public_surface(openapi):
    return sorted({*_python(), *_commands(typer.main.get_command(app), "oodflow"), *_http(openapi)})


def _python():
    yield from (f"python {name}" for name in oodflow.__all__)
    yield from (f"python Result.{name}" for name in [*oodflow.Result.model_fields, oodflow.Result.to_dict.__name__])
    yield from (f"python oodflow_client.{name}" for name in oodflow_client.__all__)
    for owner in (oodflow.Detector, oodflow.Store, oodflow_client.Client, oodflow_client.AsyncClient):
        for name, member in inspect.getmembers(owner):
            if not name.startswith("_"):
                yield (path := f"python {owner.__name__}.{name}")
                arguments = inspect.signature(member).parameters if callable(member) else ()
                yield from (f"{path} {argument}" for argument in arguments if argument != "self")


def _commands(command, path):
    yield path
    yield from (f"{path} {flag}" for option in command.params for flag in (*option.opts, *option.secondary_opts))
    for name, child in getattr(command, "commands", {}).items():
        yield from _commands(child, f"{path} {name}")


def _http(openapi):
    for route, methods in openapi["paths"].items():
        for method, operation in methods.items():
            yield (path := f"{method.upper()} {route}")
            yield from (f"{path} {parameter['name']}" for parameter in operation.get("parameters", ()))
    for name, schema in openapi["components"]["schemas"].items():
        yield from (f"field {name}.{field}" for field in schema.get("properties", ()))
