"""A route that costs less a request than FastAPI's own, for scoring."""

from collections.abc import Callable, Coroutine
from functools import lru_cache
from typing import Any

from fastapi import Request, Response
from fastapi.dependencies.utils import request_params_to_args
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.datastructures import QueryParams

from oodflow_service.middleware.unknown_parameters import require_known

_CACHED_QUERIES = 1024


class DirectRoute(APIRoute):
    """Validates each query string once, since a camera sends the same one with every frame.

    Its endpoint takes only `request`, path parameters that are text, and query parameters, and returns a `Response`.
    **No dependency runs**, so access must be checked by middleware.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        @lru_cache(maxsize=_CACHED_QUERIES)
        def arguments_of(query_string: bytes) -> dict[str, Any]:
            given = QueryParams(query_string)
            require_known(given, [each.alias for each in self.dependant.query_params])
            arguments, errors = request_params_to_args(self.dependant.query_params, given)
            if errors:
                raise RequestValidationError(errors)
            return arguments

        async def handle(request: Request) -> Response:
            arguments = arguments_of(request.scope["query_string"])
            response: Response = await self.endpoint(request=request, **request.path_params, **arguments)
            return response

        return handle
