"""Telling raw Motion JPEG, which is JPEG files in a row, from a single photograph."""

import re

from oodflow.inputs.limits import MEGABYTE

START = b"\xff\xd8\xff"
LARGEST_FRAME = 16 * MEGABYTE

_FRAME_HEADERS = (0xC0, 0xC1, 0xC2)
_SCAN = 0xDA
_PHOTO_METADATA = (b"MPF\0", b"http://ns.adobe.com/xap/")
"""With these a photograph announces its other pictures: a stereo twin, a gain map or a depth map."""
_NEXT_FILE = re.compile(rb"\xff\xd9[\0\xff\r\n]*\xff\xd8\xff")


def is_stream(data: bytes) -> bool:
    """Whether a JPEG is followed at once by another of the same size. A preview is smaller, so it does not count."""
    if not data.startswith(START):
        return False
    frame_header, scan = _headers(data, 0)
    # Searching for the long header is many times faster than for a marker, and rules out nearly every photograph.
    if frame_header is None or data.find(frame_header, scan) < 0:
        return False
    join = _NEXT_FILE.search(data, scan)
    return join is not None and _headers(data, join.end() - len(START))[0] == frame_header


def _headers(data: bytes, start: int) -> tuple[bytes | None, int]:
    """The segment that states a JPEG's size, and where its scan begins. No segment if it can only be a photograph."""
    frame_header = None
    position = start + 2
    while position + 4 <= len(data) and data[position] == 0xFF:
        marker = data[position + 1]
        if marker == _SCAN:
            return frame_header, position
        if data.startswith(_PHOTO_METADATA, position + 4):
            break
        length = 1 if marker == 0xFF else 2 + int.from_bytes(data[position + 2 : position + 4])
        if marker in _FRAME_HEADERS:
            frame_header = data[position : position + length]
        position += length
    return None, position
