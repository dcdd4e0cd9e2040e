"""File-type detection: which files are pictures, and which of those may hold many."""

import re
from pathlib import PurePosixPath
from typing import IO

from oodflow.inputs.formats import motion_jpeg

HEAD_BYTES = 2048
TIFF = "tiff"
DICOM = "dicom"

_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .apng .webp .tif .tiff .bmp .gif .ppm .pgm .pbm .pnm .pfm .avif .avifs .heic "  # noqa: SIM905
    ".heif .hif .dcm .dicom .mp4 .m4v .mov .mkv .webm .avi .mts .m2ts .mpg .mpeg .wmv .flv .h264 .h265 .mjpeg .mjpg "
    # Not decoded, but pictures all the same: an error entry says so, where skipping would lose them unseen.
    ".jp2 .jxl .psd .tga .exr .dng .cr2 .cr3 .nef .arw .raf .orf .rw2".split()
)
_STILL = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|P[1-6f]\s+[#\d]"
    rb"|....ftyp(avi[fs]|hei[cxms]|hev[cx]|m[is]f1)",
    re.DOTALL,
)
_RECORDER_HEADER = rb"(?!PK\x03\x04|\x1f\x8b|\x93|\0\0\x08|.{257}ustar).+?"
"""Recorders put a header of their own before an MPEG stream. That of an archive or an array is not one."""
_MULTIFRAME_SIGNATURES = {
    DICOM: rb".{128}DICM|\x08\0[\0\x01\x05\x08\x12\x16]\0(..\0\0|UL|CS|UI|DA)|\x02\0\0\0UL",
    TIFF: rb"II[*+]\0|MM\0[*+]",
    # The rest are FFmpeg's names for containers of video. The first that matches counts.
    "mov": rb"....(ftyp(?!M4[ABP] |crx )|moov|mdat)|\0\0\0\x08(wide|free)",
    "matroska": rb"\x1aE\xdf\xa3",
    "avi": rb"RIFF....AVI ",
    "asf": rb"0&\xb2u\x8ef\xcf\x11",
    "flv": rb"FLV\x01",
    "h264": rb"\0\0\0\x01[\x09\x27\x47\x67]",
    "hevc": rb"\0\0\0\x01[\x40\x46]\x01",
    "mpegts": rb"G[\0\x40-\x5f].{186}G.{187}G|%bG\x40[\0\x11](.{185}G.{187}G|.{189}G.{191}G)|....G\x40.{190}G.{191}G"
    % _RECORDER_HEADER,
    "mpeg": rb"\0\0\x01\xba|%b\0\0\x01\xba.{8,17}\0\0\x01[\xbb-\xef]" % _RECORDER_HEADER,
}
_MULTIFRAME = {kind: re.compile(signature, re.DOTALL) for kind, signature in _MULTIFRAME_SIGNATURES.items()}
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"}


def is_hidden(path: str) -> bool:
    """Whether a path inside a folder or archive is a system's own: these hold thumbnails and forks, not data."""
    return any(part in _SYSTEM_FOLDERS or (part.startswith(".") and part.strip(".")) for part in path.split("/"))


def is_named_as_picture(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in _SUFFIXES


def is_picture(head: bytes) -> bool:
    """Whether a file's first bytes are those of an image or a video."""
    return bool(_STILL.match(head) or multiframe_kind(head))


def multiframe_kind(data: bytes) -> str | None:
    """`TIFF`, `DICOM` or FFmpeg's name for a container, if the file may hold many pictures.

    Pass the whole file, or what `read_head` gives: a Motion JPEG shows only at its second frame.
    """
    if _STILL.match(data):
        return "mjpeg" if motion_jpeg.is_stream(data) else None
    for kind, signature in _MULTIFRAME.items():
        if signature.match(data, 0, HEAD_BYTES):
            return kind
    return None


def read_head(file: IO[bytes]) -> bytes:
    """As much of a file, from where it stands, as `multiframe_kind` needs. That is all of most JPEGs."""
    head = file.read(HEAD_BYTES)
    if head.startswith(motion_jpeg.START):
        return head + file.read(motion_jpeg.LARGEST_FRAME)
    return head
