"""Refusing a query parameter that the route does not know, since `?promot=false` must not promote."""

import difflib
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from fastapi import Request

from oodflow.errors import InputError

_LONGEST_NAME = 64
_known_by_endpoint: dict[Any, frozenset[str]] = {}


async def refuse_unknown_parameters(request: Request) -> None:
    """A dependency of the API's routes. It runs before their own parameters are checked or any body is read."""
    if not request.scope["query_string"] or not request.scope["path"].startswith(("/v1/", "/v2")):
        return
    route = request.scope["route"]
    if route.endpoint not in _known_by_endpoint:
        _known_by_endpoint[route.endpoint] = frozenset(_query_names(route.dependant))
    require_known(request.query_params, _known_by_endpoint[route.endpoint])


def require_known(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            nearest = nearest_name(name, known, cutoff=0)
            hint = f"the nearest known one is {nearest!r}" if nearest else "this route takes none"
            raise InputError(f"unknown query parameter {name[:_LONGEST_NAME]!r}: {hint}")


def nearest_name(name: str, known: Collection[str], cutoff: float) -> str | None:
    """The known name that is most like this one, if its likeness from 0 to 1 reaches `cutoff`."""
    return next(iter(difflib.get_close_matches(name[:_LONGEST_NAME].lower(), known, 1, cutoff)), None)


def _query_names(dependant: Any) -> Iterator[str]:
    for parameter in dependant.query_params:
        model_fields = getattr(parameter.field_info.annotation, "model_fields", None)
        if model_fields:  # each field of a model is a parameter
            yield from (field.alias or name for name, field in model_fields.items())
        else:
            yield parameter.alias
    for each in dependant.dependencies:
        yield from _query_names(each)
