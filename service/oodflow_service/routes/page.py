"""The web page and its files."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from oodflow.store import PACKAGED

_STATIC = Path(__file__).parent.parent / "static"
_POLICY = "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"


def install(app: FastAPI) -> None:
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.mount("/samples", StaticFiles(directory=PACKAGED / "samples"))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html", headers={"Content-Security-Policy": _POLICY})
