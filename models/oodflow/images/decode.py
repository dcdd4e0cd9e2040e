"""The one decoder. Fitting and scoring both see an image only as the frame that it returns."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, UnidentifiedImageError

from oodflow.errors import InputError, LimitError
from oodflow.images.arrays import array_to_image
from oodflow.images.colour import to_eight_bits
from oodflow.images.frames import Frame
from oodflow.images.limits import DEFAULT_LIMITS, ImageLimits
from oodflow.images.upright import TURNS, Upright, swaps_sides
from oodflow.images.view import WHOLE, View

Picture = bytes | np.ndarray | Image.Image

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "HEIF")
_JPEGS = ("JPEG", "MPO")
_HUGE_PIXELS, _ONE_HUGE_AT_A_TIME = 30_000_000, threading.Lock()

register_heif_opener()


def decode(picture: Picture, limits: ImageLimits = DEFAULT_LIMITS, view: View = WHOLE) -> Frame:
    """Turn a file's bytes, an array or a Pillow image into a frame, or raise `InputError`."""
    with _naming_the_cause():
        image = _open(picture, limits)
        # Scaled decoding changes the image in place, which a caller's own must be spared. And it would carry what lies
        # just outside a region into it.
        scalable = isinstance(picture, bytes) and image.format in _JPEGS and not view.roi
        if frame := scalable and _scaled_jpeg(image, view):
            return frame
        with _ONE_HUGE_AT_A_TIME if image.width * image.height > _HUGE_PIXELS else nullcontext():
            return view.frame(_upright(image))


def upright_image(picture: Picture, limits: ImageLimits = DEFAULT_LIMITS) -> Image.Image:
    """The whole picture at its own size, in mode L or RGB."""
    with _naming_the_cause():
        return _upright(_open(picture, limits)).whole()


def _open(picture: Picture, limits: ImageLimits) -> Image.Image:
    if isinstance(picture, bytes):
        image = _open_file(picture, limits)
    else:
        image = array_to_image(picture) if isinstance(picture, np.ndarray) else picture
    limits.check_pixels(*image.size)
    return image


def _open_file(data: bytes, limits: ImageLimits) -> Image.Image:
    limits.check_bytes(len(data))
    if not data:
        raise InputError("the file is empty")
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
    except Image.DecompressionBombError:
        if (pillows := 2 * (Image.MAX_IMAGE_PIXELS or 0) / 1e6) < limits.megapixels:
            raise LimitError(f"over this program's limit of {pillows:g} megapixels (PIL's MAX_IMAGE_PIXELS)") from None
        raise LimitError(f"the picture is {limits.too_many_pixels}") from None
    if image.format in _JPEGS:
        image.decodermaxblock = len(data)  # in one piece, so that a decoding thread waits for Python's lock only once
    return image


@contextmanager
def _naming_the_cause() -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except UnidentifiedImageError:
        raise InputError("not an image: expected JPEG, PNG, WebP, TIFF, BMP, GIF, PPM, AVIF or HEIC") from None
    except Exception as error:  # Pillow's plug-ins raise nearly every type for a damaged file
        raise InputError(f"the image is truncated or damaged: {error}") from error


def _upright(image: Image.Image) -> Upright:
    image.load()  # before the orientation is read: Pillow turns a TIFF itself as it loads
    turn, convert = _turn(image), to_eight_bits(image)
    if turn is None and convert is None:
        return Upright.of(image)
    return Upright(image.size, lambda corners: convert(image.crop(corners)) if convert else image.crop(corners), turn)


def _scaled_jpeg(image: Image.Image, view: View) -> Frame | None:
    (width, height), factor, turn = image.size, view.reduction(image.size), _turn(image)
    if factor == 1 or not (drafted := image.draft(None, (width // factor, height // factor))):
        return None
    size = (height, width) if swaps_sides(turn) else (width, height)
    plain = convert(image) if (convert := to_eight_bits(image)) else image
    return view.frame_of_reduced(plain, round(width / drafted[1][2]), size, (0, 0, *size), turn)


def _turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers show a picture with corrupt EXIF as it is stored
        return None
