"""The web page and its files."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from oodflow.store import PACKAGED
from oodflow_service.routes import acceptance, fit_settings

_STATIC = Path(__file__).parent.parent / "static"
_POLICY = "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
_REVALIDATE = {"Cache-Control": "no-cache"}


class _RevalidatedFiles(StaticFiles):
    """Files that a browser checks at each use, so that it never mixes the scripts of two releases."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(_REVALIDATE)
        return response


def install(app: FastAPI) -> None:
    app.include_router(acceptance.router)
    app.include_router(fit_settings.router)
    app.mount("/static", _RevalidatedFiles(directory=_STATIC))
    app.mount("/samples", StaticFiles(directory=PACKAGED / "samples"))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html", headers={"Content-Security-Policy": _POLICY} | _REVALIDATE)
