"""A request's files, one at a time: a raw body, or the parts of a form."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

from fastapi import HTTPException, Request
from multipart import MultipartError, MultipartSegment, PushMultipartParser, parse_options_header

from oodflow.errors import InputError, LimitError
from oodflow.inputs.limits import MEGABYTE

FILES = "files"
MASK = "mask"
FINE = "fine"
DEFECT = "defect"
MASKS = "masks"
_RAW_NAME = "upload"
_FIRST_SECONDS = 10
_BINARY = {"type": "string", "format": "binary"}


class Sent(NamedTuple):
    field: str
    name: str


def request_body(*single_files: str) -> dict[str, Any]:
    """The OpenAPI description of a body that is one file or a form."""
    fields = {FILES: {"type": "array", "items": _BINARY}} | dict.fromkeys(single_files, _BINARY)
    form = {"schema": {"type": "object", "required": [FILES], "properties": fields}}
    content = {"multipart/form-data": form, "application/octet-stream": {"schema": _BINARY}}
    return {"requestBody": {"required": True, "content": content}}


def lesson_body() -> dict[str, Any]:
    fields = {field: {"type": "array", "items": _BINARY} for field in (FINE, DEFECT, MASKS)}
    return {"requestBody": {"content": {"multipart/form-data": {"schema": {"type": "object", "properties": fields}}}}}


def is_form(request: Request) -> bool:
    """Anything else is one file, whatever its type: `curl --data-binary` calls an image a URL-encoded form."""
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


async def files(
    request: Request,
    most_bytes: float,
    too_large: str,
    on_bytes: Callable[[int], None] = lambda _: None,
    fields: tuple[str, ...] = (FILES,),
    raw_name: str | None = None,
) -> AsyncGenerator[tuple[Sent, IO[bytes]], None]:
    """Each file of a request, with its field and name. A stream is valid until the next is asked for."""
    body = bounded(request, most_bytes, too_large, on_bytes)
    if FILES not in fields and not is_form(request):
        async for _ in body:
            raise InputError(f"send a form, with its files in {_either(fields)}")
        return
    with SpooledTemporaryFile(8 * MEGABYTE) as spool:
        events = _form_events(request, body, fields) if is_form(request) else _raw_events(body, raw_name or _RAW_NAME)
        async for event in events:
            if isinstance(event, Sent):
                spool.seek(0)
                yield event, spool
                spool.seek(0)
                spool.truncate()
            else:
                spool.write(event)


async def bounded(
    request: Request, most_bytes: float, too_large: str, on_bytes: Callable[[int], None]
) -> AsyncIterator[bytes]:
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise LimitError(too_large)
    size = 0
    async for piece in _pieces(request):
        size += len(piece)
        if size > most_bytes:
            raise LimitError(too_large)
        if piece:
            on_bytes(len(piece))
            yield piece


async def _pieces(request: Request) -> AsyncIterator[bytes]:
    """A sender that trickles, or loses power, must not keep its place in the backlog. Each byte earns it more time."""
    stream = request.stream()
    settings = request.app.state.service.settings
    patience = min(_FIRST_SECONDS, settings.request_seconds)
    while True:
        started = time.monotonic()
        try:
            async with asyncio.timeout(max(patience, 0)):
                piece = await anext(stream, None)
        except TimeoutError:
            slow = (
                f"the upload stalled, or fell below {settings.min_upload_kbps:g} KB a second (OODFLOW_MIN_UPLOAD_KBPS)"
            )
            raise HTTPException(408, slow, {"Connection": "close"}) from None
        if piece is None:
            return
        earned = len(piece) / 1024 / settings.min_upload_kbps
        patience = min(patience - (time.monotonic() - started) + earned, settings.request_seconds)
        yield piece


async def hanging_up(request: Request) -> None:
    """Once the body has been read, this returns if the caller leaves."""
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def _raw_events(body: AsyncIterator[bytes], name: str) -> AsyncIterator[bytes | Sent]:
    """A file's pieces, and then its name."""
    empty = True
    async for piece in body:
        empty = False
        yield piece
    if empty:
        raise InputError(f"the request is empty: send a file as the body, or as form fields called '{FILES}'")
    yield Sent(FILES, name)


async def _form_events(
    request: Request, body: AsyncIterator[bytes], fields: tuple[str, ...]
) -> AsyncIterator[bytes | Sent]:
    """Each file's pieces, and then its name."""
    sent = None
    try:
        boundary = parse_options_header(request.headers["content-type"])[1].get("boundary", "")
        with PushMultipartParser(boundary, header_charset="latin-1") as parser:  # which keeps every byte
            async for piece in body:
                for event in parser.parse(piece):
                    if not isinstance(event, MultipartSegment):
                        yield bytes(event) if event else sent or Sent(FILES, _RAW_NAME)
                    elif event.name in fields:
                        sent = Sent(event.name, _text(event.filename or _RAW_NAME))
                    else:
                        raise InputError(
                            f"unknown form field {_text(event.name)[:64]!r}: "
                            f"files go in {_either(fields)}, and options in the URL"
                        )
    except MultipartError as error:
        raise InputError(f"the multipart form is malformed: {error}") from error
    if sent is None:
        raise InputError(f"the form has no field called {_either(fields)}")


def _text(header: str) -> str:
    return header.encode("latin-1").decode(errors="backslashreplace")


def _either(fields: tuple[str, ...]) -> str:
    return " or ".join(f"'{field}'" for field in fields if field not in (MASK, MASKS))
