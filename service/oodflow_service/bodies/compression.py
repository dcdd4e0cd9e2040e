"""Request bodies in gzip or deflate, expanded piece by piece within a limit."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Callable

from fastapi import HTTPException

from oodflow.errors import InputError, LimitError
from oodflow.inputs.limits import MEGABYTE

_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "x-gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}


async def expanded(
    body: AsyncIterator[bytes], encoding: str, most_bytes: float, too_large: str, on_bytes: Callable[[int], None]
) -> AsyncIterator[bytes]:
    """No piece is larger than a megabyte, so a bomb is stopped at the limit and other requests get their turns."""
    if encoding not in _WINDOW_BITS:
        raise HTTPException(415, f"the Content-Encoding {encoding[:32]!r} is not supported: use gzip or deflate")
    decompressor = zlib.decompressobj(_WINDOW_BITS[encoding])
    size = 0
    async for compressed in body:
        while True:
            try:
                piece = decompressor.decompress(compressed, MEGABYTE)
            except zlib.error as error:
                raise InputError(f"the body is not valid {encoding}: {error}") from None
            if decompressor.unused_data:
                raise InputError(f"more data follows the end of the body's {encoding} stream")
            if not piece:
                break
            size += len(piece)
            if size > most_bytes:
                raise LimitError(too_large)
            on_bytes(len(piece))
            yield piece
            compressed = decompressor.unconsumed_tail
            await asyncio.sleep(0)
    if not decompressor.eof:
        raise InputError(f"the body's {encoding} stream is cut short")
