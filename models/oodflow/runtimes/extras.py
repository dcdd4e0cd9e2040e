"""Libraries that only the paper's systems need."""

from importlib import import_module
from typing import Any

from oodflow.errors import UnavailableError


def import_extra(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise UnavailableError(f"this needs {error.name}: pip install 'oodflow[paper]'") from error
