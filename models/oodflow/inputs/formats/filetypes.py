"""Telling pictures from the other files that lie among them."""

import re
from pathlib import PurePosixPath

HEAD_BYTES = 512
TIFF, DICOM = "tiff", "dicom"

_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .apng .webp .tif .tiff .bmp .gif .ppm .pgm .pbm .pnm .pfm .avif .avifs .heic "  # noqa: SIM905
    ".heif .hif .dcm .dicom .mp4 .m4v .mov .mkv .webm .avi .mts .m2ts .mpg .mpeg .wmv .flv .h264 .h265 "
    # Not decoded, but pictures all the same: an error entry says so, where skipping would lose them unseen.
    ".jp2 .jxl .psd .tga .exr .dng .cr2 .cr3 .nef .arw .raf .orf .rw2".split()
)
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|P[1-6f]\s+[#\d]"
    rb"|....ftyp(avi[fs]|hei[cxms]|hev[cx]|m[is]f1)",
    re.DOTALL,
)
_REELS = {
    DICOM: rb".{128}DICM|\x08\0[\0\x01\x05\x08\x12\x16]\0(..\0\0|UL|CS|UI|DA)|\x02\0\0\0UL",
    TIFF: rb"II[*+]\0|MM\0[*+]",
    # The rest are FFmpeg's names for containers of video.
    "mov": rb"....(ftyp(?!avi[fs]|hei[cxms]|hev[cx]|m[is]f1|M4[ABP] |crx )|moov|mdat)|\0\0\0\x08(wide|free)",
    "matroska": rb"\x1aE\xdf\xa3",
    "avi": rb"RIFF....AVI ",
    "mpegts": rb"G[\0\x40-\x5f].{186}G.{187}G|....G\x40.{190}G.{191}G",
    "mpeg": rb"\0\0\x01\xba",
    "asf": rb"0&\xb2u\x8ef\xcf\x11",
    "flv": rb"FLV\x01",
    "h264": rb"\0\0\0\x01[\x09\x27\x47\x67]",
    "hevc": rb"\0\0\0\x01[\x40\x46]\x01",
}
_REEL = re.compile(b"|".join(b"(?P<%b>%b)" % (kind.encode(), start) for kind, start in _REELS.items()), re.DOTALL)
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"}


def is_hidden(path: str) -> bool:
    """Whether a path inside a folder or archive is a system's own: these hold thumbnails and forks, not data."""
    return any(part in _SYSTEM_FOLDERS or (part.startswith(".") and part.strip(".")) for part in path.split("/"))


def is_named_as_picture(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in _SUFFIXES


def is_picture(head: bytes) -> bool:
    return bool(_SIGNATURE.match(head) or _REEL.match(head))


def multiframe_kind(head: bytes) -> str | None:
    """Of a file that may hold many pictures."""
    return found.lastgroup if (found := _REEL.match(head)) and not _SIGNATURE.match(head) else None
