"""Checking what an MP4's index claims, before FFmpeg allocates memory for every sample in it."""

import io
import struct
from collections import Counter
from collections.abc import Iterator
from typing import IO

from oodflow.errors import InputError, LimitError
from oodflow.inputs.limits import ImageLimits

_CONTAINERS = (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"moof", b"traf", b"mvex", b"edts", b"dinf", b"udta")
_COUNT_OFFSETS = {b"stsz": 8, b"stz2": 8, b"trun": 4}
"""Where each of these boxes states its number of samples (ISO/IEC 14496-12)."""
_DEEPEST = 10


def check(file: IO[bytes], limits: ImageLimits) -> None:
    """Raise a `LimitError` if the file claims more frames than are allowed, or more samples than it could hold."""
    size = file.seek(0, io.SEEK_END)
    samples = Counter[bytes]()
    handler = b""
    for kind, start in _boxes(file, 0, size, 0):
        if kind == b"cmov":
            raise InputError("the video's index is compressed: copy it into a new MP4 with ffmpeg -c copy")
        if kind in (b"trak", b"moof"):
            handler = b""
        elif kind == b"hdlr":
            handler = handler or _word(file, start + 8)
        elif kind in _COUNT_OFFSETS:
            samples[handler] += int.from_bytes(_word(file, start + _COUNT_OFFSETS[kind]))
    limits.check_frames(samples[b"vide"])
    # Sound has many more samples than video has frames, but each takes at least a byte.
    if samples.total() > max(size, limits.frames):
        raise LimitError(f"its index claims {samples.total():,} samples, which {size:,} bytes cannot hold")


def _boxes(file: IO[bytes], position: int, end: int, depth: int) -> Iterator[tuple[bytes, int]]:
    """The type of each box and the offset of its content, with a container before its children."""
    while position + 8 <= end:
        file.seek(position)
        length, kind = struct.unpack(">I4s", file.read(8))
        content = position + 8
        if length == 1:
            length = int.from_bytes(file.read(8))
            content += 8
        box_end = min(end, position + length) if length else end
        if box_end < content:
            return
        yield kind, content
        if kind in _CONTAINERS and depth < _DEEPEST:
            yield from _boxes(file, content, box_end, depth + 1)
        position = box_end


def _word(file: IO[bytes], offset: int) -> bytes:
    file.seek(offset)
    return file.read(4)
