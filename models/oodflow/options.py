"""Options that are declared once, as fields of a dataclass, and taken alike by Python, the CLI and HTTP.

A field that is made with `option` becomes a keyword argument, a flag, a query parameter and part of a stored job.
"""

import inspect
import operator
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, Literal, TypeVar, get_args, get_origin

from oodflow.errors import InputError

_Function = TypeVar("_Function", bound=Callable[..., Any])
_BOUNDS = {
    "gt": (operator.gt, "above"),
    "ge": (operator.ge, "at least"),
    "lt": (operator.lt, "below"),
    "le": (operator.le, "at most"),
}


@dataclass(frozen=True)
class Option:
    name: str
    """Of the field, and of the keyword argument."""
    annotation: Any
    default: Any
    help: str
    metavar: str | None
    alias: str | None
    """The name of the flag and the query parameter, where it differs."""
    text_type: Any
    """The type of the flag and the query parameter, where it differs."""
    parse: Callable[[Any], Any] | None
    """Turns every accepted form of a value into the field's own type."""
    bounds: dict[str, float]

    def checked(self, value: Any) -> Any:
        if self.parse:
            value = self.parse(value)
        if get_origin(self.annotation) is Literal and value not in get_args(self.annotation):
            raise InputError(f"unknown {self.name} {value!r}: use {' or '.join(get_args(self.annotation))}")
        if value is not None and not all(_BOUNDS[kind][0](value, bound) for kind, bound in self.bounds.items()):
            raise InputError(f"{self.name} must be {self._rule()}, not {value}")
        return value

    def _rule(self) -> str:
        if self.bounds.keys() == {"ge", "le"}:
            return f"from {self.bounds['ge']} to {self.bounds['le']}"
        if self.bounds.keys() == {"gt", "lt"}:
            return f"between {self.bounds['gt']} and {self.bounds['lt']}"
        return " and ".join(f"{_BOUNDS[kind][1]} {bound}" for kind, bound in self.bounds.items())


def option(
    default: Any,
    help: str,
    *,
    metavar: str | None = None,
    alias: str | None = None,
    text_type: Any = None,
    parse: Callable[[Any], Any] | None = None,
    **bounds: float,
) -> Any:
    """A dataclass field that users can set. `bounds` are `gt`, `ge`, `lt` and `le`."""
    described = partial(
        Option,
        default=default,
        help=help,
        metavar=metavar,
        alias=alias,
        text_type=text_type,
        parse=parse,
        bounds=bounds,
    )
    return field(default=default, metadata={"option": described})


def options_of(config: Any) -> list[Option]:
    """The options of a dataclass, or of one of its instances."""
    return [each.metadata["option"](each.name, each.type) for each in fields(config) if "option" in each.metadata]


def values_of(config: Any) -> dict[str, Any]:
    return {each.name: getattr(config, each.name) for each in options_of(config)}


def check_options(config: Any) -> None:
    """Parse and check each option of a frozen dataclass, from its `__post_init__`."""
    for each in options_of(config):
        object.__setattr__(config, each.name, each.checked(getattr(config, each.name)))


def _keyword(described: Option) -> tuple[Any, Any]:
    return described.annotation, described.default


def taking(config: type, declare: Callable[[Option], tuple[Any, Any]] = _keyword) -> Callable[[_Function], _Function]:
    """Spell out a function's `**options` in its signature, which `help`, Typer and FastAPI read.

    `declare` gives each parameter's annotation and default. They follow the parameters that have no default.
    """

    def decorate(function: _Function) -> _Function:
        signature = inspect.signature(function)
        own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        required = [each for each in own if each.default is each.empty]
        optional = [each.replace(kind=each.KEYWORD_ONLY) for each in own if each.default is not each.empty]
        added = []
        for each in options_of(config):
            annotation, default = declare(each)
            added.append(
                inspect.Parameter(each.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
            )
            function.__annotations__[each.name] = annotation
        function.__signature__ = signature.replace(parameters=[*required, *added, *optional])  # type: ignore[attr-defined]
        return function

    return decorate
