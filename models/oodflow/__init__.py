"""Tell whether an image is out of distribution. The names in `__all__` are the whole public Python interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oodflow.errors import OodflowError

if TYPE_CHECKING:
    from oodflow.detector import Detector
    from oodflow.results import Result
    from oodflow.store import Store

__all__ = ["Detector", "OodflowError", "Result", "Store"]

_HOMES = {"Detector": "oodflow.detector", "Result": "oodflow.results", "Store": "oodflow.store"}


def __getattr__(name: str) -> Any:
    # Lazy, so that importing the package does not load torch.
    if name not in _HOMES:
        raise AttributeError(f"module 'oodflow' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
