"""Telling pictures from the other files that lie among them."""

import re
from pathlib import PurePosixPath

HEAD_BYTES = 16

_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .apng .webp .tif .tiff .bmp .gif .ppm .pgm .pbm .pnm .pfm .avif .avifs .heic "  # noqa: SIM905
    ".heif .hif "
    # Not decoded, but pictures all the same: an error entry says so, where skipping would lose them unseen.
    ".jp2 .jxl .psd .tga .exr .dcm .dng .cr2 .cr3 .nef .arw .raf .orf .rw2".split()
)
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II[*+]\0|MM\0[*+]|BM....\0\0\0\0|P[1-6f]\s+[#\d]"
    rb"|....ftyp(avi[fs]|hei[cxms]|hev[cx]|m[is]f1)",
    re.DOTALL,
)
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"}


def is_hidden(path: str) -> bool:
    """Whether a path inside a folder or archive is a system's own: these hold thumbnails and forks, not data."""
    return any(part in _SYSTEM_FOLDERS or (part.startswith(".") and part.strip(".")) for part in path.split("/"))


def is_named_as_picture(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in _SUFFIXES


def starts_as_picture(head: bytes) -> bool:
    return _SIGNATURE.match(head) is not None
