"""Imports of the packages that only an optional extra installs."""

from importlib import import_module
from typing import Any

from oodflow.errors import UnavailableError


def import_extra(module: str, extra: str) -> Any:
    """Import `module`, or raise an `UnavailableError` that names the extra to install.

    `module` may be one of oodflow's own that imports the extra's packages at its top:

    >>> dicoms = import_extra("oodflow.inputs.formats.dicoms", "dicom")
    """
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = (error.name or module).partition(".")[0]
        raise UnavailableError(
            f"this needs {package}, from the {extra} extra: in oodflow's source folder, run pip install '.[{extra}]'"
        ) from error
