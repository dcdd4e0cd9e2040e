"""`oodflow serve` and `oodflow worker`. Their flags are the fields of their settings."""

import sys
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Annotated, Any

from pydantic_settings import BaseSettings
from typer import Option

from oodflow.errors import UnavailableError
from oodflow_service.settings import ServiceSettings
from oodflow_worker.settings import WorkerSettings

_Command = Callable[..., None]


def _flags_of(settings: type[BaseSettings]) -> Callable[[_Command], _Command]:
    """Flags arrive as text, or as None if not given. Pydantic converts them, and reads the variables for the rest."""
    parameters = []
    for name, field in settings.model_fields.items():
        default = "" if field.default in (None, False) else f" [default: {field.default}]"
        option = Option(f"--{name.replace('_', '-')}", help=f"{field.description}{default}", metavar="")
        kind = bool | None if field.annotation is bool else str | None
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]))

    def decorate(command: _Command) -> _Command:
        command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def _require_posix(command: str) -> None:
    if sys.platform == "win32":
        raise UnavailableError(f"oodflow {command} needs a POSIX system: on Windows, run it in WSL or in the container")


@_flags_of(ServiceSettings)
def serve(**flags: Any) -> None:
    """Run the HTTP service. Without --redis-url it starts its own worker.

    Every option is also a variable: --max-image-mb is OODFLOW_MAX_IMAGE_MB.
    """
    _require_posix("serve")
    settings = ServiceSettings(**_given(flags))
    from oodflow_service import app

    app.run(settings)


@_flags_of(WorkerSettings)
def worker(**flags: Any) -> None:
    """Take work from Redis, with models kept loaded.

    Every option is also a variable: --redis-url is OODFLOW_REDIS_URL.
    """
    _require_posix("worker")
    settings = WorkerSettings(**_given(flags))
    from oodflow_worker.worker import run

    run(settings)
