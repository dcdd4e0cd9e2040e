"""File-type detection, by the same names and first bytes as a server uses. The client cannot import the server's."""

import re
from pathlib import PurePosixPath

HEAD_BYTES = 2048

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .apng .webp .tif .tiff .bmp .gif .ppm .pgm .pbm .pnm .pfm .avif .avifs .heic "  # noqa: SIM905
    ".heif .hif .dcm .dicom .mp4 .m4v .mov .mkv .webm .avi .mts .m2ts .mpg .mpeg .wmv .flv .h264 .h265 .mjpeg .mjpg "
    ".jp2 .jxl .psd .tga .exr .dng .cr2 .cr3 .nef .arw .raf .orf .rw2".split()
)
_IMAGE_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "GIF": rb"GIF8[79]a",
    "WebP, AVI": rb"RIFF....(WEBP|AVI )",
    "BMP": rb"BM....\0\0\0\0",
    "PPM": rb"P[1-6f]\s+[#\d]",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "AVIF, HEIC, MP4": rb"....(ftyp(?!M4[ABP] )|moov|mdat)|\0\0\0\x08(wide|free)",
    "Matroska": rb"\x1aE\xdf\xa3",
    "MPEG-TS": rb"G[\0\x40-\x5f].{186}G.{187}G|....G\x40.{190}G.{191}G",
    "MPEG-PS": rb"\0\0\x01\xba",
    "MPEG behind a recorder's header": rb"(?!PK\x03\x04|\x1f\x8b|\x93|\0\0\x08|.{257}ustar).+?"
    rb"(\0\0\x01\xba.{8,17}\0\0\x01[\xbb-\xef]|G\x40[\0\x11](.{185}G.{187}G|.{189}G.{191}G))",
    "ASF": rb"0&\xb2u\x8ef\xcf\x11",
    "FLV": rb"FLV\x01",
    "H.264, H.265": rb"\0\0\0\x01([\x09\x27\x47\x67]|[\x40\x46]\x01)",
}
_IMAGE = re.compile(b"|".join(_IMAGE_SIGNATURES.values()), re.DOTALL)
_DICOM = re.compile(rb".{128}DICM|\x08\0[\0\x01\x05\x08\x12\x16]\0(..\0\0|UL|CS|UI|DA)|\x02\0\0\0UL", re.DOTALL)
_ARRAY_SIGNATURES = (b"\x93NUMPY", b"\x93VECTOR", b"\0\0\x08\x03")  # the last is IDX
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"}


def is_hidden(path: str) -> bool:
    """Whether a path inside a folder or an archive belongs to the system, and not to the data."""
    return any(part in _SYSTEM_FOLDERS or (part.startswith(".") and part.strip(".")) for part in path.split("/"))


def is_image(name: str, head: bytes) -> bool:
    """Whether a file is an image or a video, by its name or its first bytes."""
    return _suffix(name) in IMAGE_SUFFIXES or bool(_IMAGE.match(head) or _DICOM.match(head))


def is_dicom(name: str, head: bytes) -> bool:
    if _DICOM.match(head):
        return True
    return _suffix(name) in (".dcm", ".dicom") and not _IMAGE.match(head)


def is_array(head: bytes) -> bool:
    return head.startswith(_ARRAY_SIGNATURES)


def is_named_as_array(name: str) -> bool:
    return _suffix(name) in (".npy", ".npz")


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def is_tar(head: bytes) -> bool:
    return head.startswith(b"ustar", 257)


def is_gzip(head: bytes) -> bool:
    return head.startswith(b"\x1f\x8b")


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()
