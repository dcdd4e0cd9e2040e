"""The one decoder. Fitting and scoring both see an image only as the frame that it returns."""

import io
import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import IO

import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, UnidentifiedImageError

from oodflow.errors import InputError, LimitError, UnavailableError
from oodflow.extras import import_extra
from oodflow.inputs.formats import filetypes, netpbm, vectors
from oodflow.inputs.formats.arrays import array_to_picture
from oodflow.inputs.formats.colour import to_plain
from oodflow.inputs.formats.multiframe import MultiFrameReader
from oodflow.inputs.formats.rasters import Raster, no_eight_bits, usual_white
from oodflow.inputs.formats.upright import TURNS, Corners, Upright, swaps_sides
from oodflow.inputs.frames import Frame
from oodflow.inputs.limits import DEFAULT_LIMITS, ImageLimits
from oodflow.inputs.view import WHOLE, View
from oodflow.inputs.window import Levels, Window

Picture = bytes | np.ndarray | Image.Image | Raster

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "PPM", "AVIF", "HEIF")
_JPEGS = ("JPEG", "MPO")
_PNG_DEPTH_OFFSET = 24
_ORIENTING = {"exif", "xmp", "Raw profile type exif"}
_HUGE_PIXELS = 30_000_000
_ONE_HUGE_AT_A_TIME = threading.Lock()

register_heif_opener()
for _library in ("imagecodecs", "tifffile"):  # or they would print what the result says
    logging.getLogger(_library).addHandler(logging.NullHandler())


def decode(picture: Picture, limits: ImageLimits = DEFAULT_LIMITS, view: View = WHOLE) -> Frame:
    """Turn a file's bytes, an array or a Pillow image into a frame, or raise `InputError`."""
    if view.vectors:
        return vectors.from_file(picture, view.size[0] if view.size else None)
    with naming_the_cause():
        return _frame(opened(picture, limits), view, own=isinstance(picture, bytes))


def surveyed(picture: Picture, limits: ImageLimits) -> tuple[Frame, Levels | None]:
    """Before a window is chosen: the levels of a picture of more than 8 bits, and a frame that shows them."""
    with naming_the_cause():
        image = opened(picture, limits)
        levels = image.levels() if isinstance(image, Raster) else None
        if isinstance(picture, np.ndarray) and isinstance(image, Raster) and image.looks_normalised:
            raise image.range_error()
        view = View(window=Window.around(levels)) if levels else WHOLE
        return _frame(image, view, own=isinstance(picture, bytes)), levels


def upright_image(picture: Picture, limits: ImageLimits = DEFAULT_LIMITS, window: Window | None = None) -> Image.Image:
    """The whole picture at its own size, in mode L or RGB."""
    with naming_the_cause():
        return _upright(opened(picture, limits), window).whole()


def open_multiframe(file: IO[bytes], limits: ImageLimits) -> MultiFrameReader:
    """Open a video, a TIFF or a DICOM file. Each reader is imported late, since most programs need none."""
    file.seek(0)
    kind = filetypes.multiframe_kind(filetypes.read_head(file))
    with naming_the_cause():
        if kind == filetypes.TIFF:
            from oodflow.inputs.formats.tiffs import Tiff

            return Tiff(file, limits)
        if kind == filetypes.DICOM:
            try:
                dicoms = import_extra("oodflow.inputs.formats.dicoms", "dicom")
            except UnavailableError as error:  # it costs this file its result, and no other file
                raise InputError(f"it is a DICOM file, and {error}") from None
            return dicoms.Dicom(file, limits)
        if kind is None:
            raise InputError("the file is damaged at its start")
        from oodflow.inputs.formats.videos import Video

        return Video(file, kind, limits)


def opened(picture: Picture, limits: ImageLimits) -> Image.Image | Raster:
    """The picture as it is stored: a Pillow image if it has 8 bits, or else a raster."""
    if isinstance(picture, bytes):
        image = _open_file(picture, limits)
    else:
        image = array_to_picture(picture) if isinstance(picture, np.ndarray) else picture
    limits.check_pixels(*image.size)
    if isinstance(image, Image.Image) and (image.mode == "F" or image.mode.startswith("I")):
        values = np.asarray(image)[..., None]
        twelve_bits = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample) == (12,)
        return Raster(values, 4095 if twelve_bits else usual_white(values.dtype), orientation_of(image))
    return image


def _frame(image: Image.Image | Raster, view: View, own: bool) -> Frame:
    # Scaled decoding changes the image in place, which a caller's own must be spared. And it would carry what lies
    # just outside a region into it.
    scalable = own and not (view.roi or view.window)
    if isinstance(image, Image.Image) and scalable and image.format in _JPEGS:
        frame = _scaled_jpeg(image, view)
        if frame:
            return frame
    with _ONE_HUGE_AT_A_TIME if math.prod(image.size) > _HUGE_PIXELS else nullcontext():
        return view.frame(_upright(image, view.window))


def _open_file(data: bytes, limits: ImageLimits) -> Image.Image | Raster:
    limits.check_bytes(len(data))
    if not data:
        raise InputError("the file is empty")
    if filetypes.multiframe_kind(data[: filetypes.HEAD_BYTES]):  # Pillow reads a Motion JPEG's first frame itself
        return open_multiframe(io.BytesIO(data), limits).picture(0)
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
    except Image.DecompressionBombError:
        pillows = 2 * (Image.MAX_IMAGE_PIXELS or 0) / 1e6
        if pillows < limits.megapixels:
            raise LimitError(f"over this program's limit of {pillows:g} megapixels (PIL's MAX_IMAGE_PIXELS)") from None
        raise LimitError(f"the picture is {limits.too_many_pixels}") from None
    if image.format in _JPEGS:
        image.decodermaxblock = len(data)  # in one piece, so that a decoding thread waits for Python's lock only once
    if image.format == "PPM":
        limits.check_pixels(*image.size)
        return netpbm.deep_raster(data, image) or image
    return _deep_png(data, image, limits) if image.format == "PNG" and data[_PNG_DEPTH_OFFSET] == 16 else image


def _deep_png(data: bytes, image: Image.Image, limits: ImageLimits) -> Raster:
    """A 16-bit PNG, of which Pillow would keep only 8 bits of a colour."""
    import imagecodecs

    limits.check_pixels(*image.size)
    orientation = orientation_of(image) if b"eXIf" in data or image.info.keys() & _ORIENTING else 1
    return Raster(np.atleast_3d(imagecodecs.png_decode(data)), 65535, orientation, truncated=image.mode != "I;16")


@contextmanager
def naming_the_cause() -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except UnidentifiedImageError:
        raise InputError("not an image: expected JPEG, PNG, WebP, TIFF, BMP, GIF, PPM, AVIF, HEIC or DICOM") from None
    except Exception as error:  # Pillow's plug-ins raise nearly every type for a damaged file
        raise InputError(f"the image is truncated or damaged: {error}") from error


def _upright(image: Image.Image | Raster, window: Window | None) -> Upright:
    if isinstance(image, Raster):
        return image.upright(window)
    if window and not window.takes_eight_bits:
        raise no_eight_bits(window)
    image.load()  # before the orientation is read: Pillow turns a TIFF itself as it loads
    turn = TURNS.get(orientation_of(image))
    convert = to_plain(image)
    if turn is None and convert is None and window is None:
        return Upright.of(image)
    shades = window and window.shades().tolist()

    def piece(corners: Corners) -> Image.Image:
        plain = convert(image.crop(corners)) if convert else image.crop(corners)
        return plain.point(shades * len(plain.getbands())) if shades else plain

    return Upright(image.size, piece, turn)


def _scaled_jpeg(image: Image.Image, view: View) -> Frame | None:
    """The frame by JPEG's own scaled decoding, which is several times faster. None if that cannot be used."""
    width, height = image.size
    factor = view.reduction(image.size)
    turn = TURNS.get(orientation_of(image))
    drafted = image.draft(None, (width // factor, height // factor)) if factor > 1 else None
    if not drafted:
        return None
    size = (height, width) if swaps_sides(turn) else (width, height)
    convert = to_plain(image)
    plain = convert(image) if convert else image
    return view.frame_of_reduced(plain, round(width / drafted[1][2]), size, (0, 0, *size), turn)


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation, from 1 to 8."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers show a picture with corrupt EXIF as it is stored
        return 1
