"""Naming the query parameters that a route does not know. It still answers, since programs may rely on that."""

import difflib
import json
from typing import Any
from urllib.parse import parse_qsl

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_MOST_WARNINGS, _LONGEST_NAME = 10, 64


class UnknownParametersMiddleware:
    """The warnings go into a JSON answer as `warnings`, and into headers of any other."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (scope["type"] == "http" and scope["query_string"] and scope["path"].startswith("/v1/")):
            return await self._app(scope, receive, send)
        held: list[Message] = []

        async def send_with_warnings(message: Message) -> None:
            if held:
                body = json.dumps(json.loads(message["body"]) | {"warnings": _warnings(scope)}).encode()
                MutableHeaders(scope=held[0])["content-length"] = str(len(body))
                await send(held.pop())
                message = {**message, "body": body}
            elif message["type"] == "http.response.start" and (warnings := _warnings(scope)):
                headers = MutableHeaders(scope=message)
                if headers.get("content-type", "").endswith(("/json", "+json")) and message["status"] != 204:
                    return held.append(message)
                for warning in warnings:
                    headers.append("Warning", f"299 oodflow {json.dumps(warning)}")
            await send(message)

        await self._app(scope, receive, send_with_warnings)


def _warnings(scope: Scope) -> list[str]:
    if not (dependant := getattr(scope.get("route"), "dependant", None)):
        return []
    known = _known(dependant)
    given = dict(parse_qsl(scope["query_string"].decode(errors="replace"), keep_blank_values=True))
    warnings = []
    for name in [name[:_LONGEST_NAME] for name in given if name not in known][:_MOST_WARNINGS]:
        nearest = difflib.get_close_matches(name.lower(), known, 1, cutoff=0)
        hint = f"the nearest known one is {nearest[0]!r}" if nearest else "this route takes none"
        warnings.append(f"the unknown query parameter {name!r} was ignored; {hint}")
    return warnings


def _known(dependant: Any) -> list[str]:
    own = [parameter.alias for parameter in dependant.query_params]
    return own + [name for each in dependant.dependencies for name in _known(each)]
