"""The check of API keys and origins. It is middleware, so that a stranger's upload is refused before it is read."""

import hmac
from urllib.parse import urlsplit

from fastapi import Request
from fastapi.responses import Response
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from oodflow_service.problems import problem
from oodflow_service.settings import ServiceSettings, is_loopback

_HEALTH = ("/healthz", "/readyz", "/v2/health/live", "/v2/health/ready")
_OPEN = (*_HEALTH, "/", "/docs", "/openapi.json")
_OPEN_FOLDERS = ("/static/", "/samples/", "/static-offline-docs/")


class AccessMiddleware:
    def __init__(self, app: ASGIApp, settings: ServiceSettings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, request: Request) -> Response | None:
        settings = self._settings
        path = request.scope["path"]
        if request.method not in ("GET", "HEAD") and _from_another_origin(request):
            return problem(request, 403, "a page of another origin may not submit work")
        if path in _OPEN or path.startswith(_OPEN_FOLDERS):
            return None
        if settings.api_key:
            if not _has_key(request, settings.api_key) and not _has_key(request, settings.admin_key):
                return problem(
                    request, 401, "send the API key as 'Authorization: Bearer KEY'", {"WWW-Authenticate": "Bearer"}
                )
        # A page can point its own host name at 127.0.0.1, and so become "same-origin".
        elif not settings.allow_no_key and not is_loopback(_part(f"//{request.headers.get('host', '')}", "hostname")):
            return problem(
                request, 403, "without OODFLOW_API_KEY or --allow-no-key, this server answers only as localhost"
            )
        return None


def require_admin(request: Request, settings: ServiceSettings) -> None:
    """With no key set at all, everyone who may connect is an administrator."""
    if settings.admin_key:
        if not _has_key(request, settings.admin_key):
            raise HTTPException(403, "this needs the admin key (OODFLOW_ADMIN_KEY) as 'Authorization: Bearer KEY'")
    elif settings.api_key:
        raise HTTPException(403, "this needs an admin key, and the server has none: set OODFLOW_ADMIN_KEY")


def _has_key(request: Request, key: str | None) -> bool:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if not key:
        return False
    return scheme.lower() == "bearer" and hmac.compare_digest(token.encode("latin-1"), key.encode())


def _from_another_origin(request: Request) -> bool:
    site = request.headers.get("sec-fetch-site")
    if site:
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and _part(origin, "netloc") != request.headers.get("host")


def _part(url: str, name: str) -> str:
    try:
        return getattr(urlsplit(url), name) or ""
    except ValueError:
        return ""
