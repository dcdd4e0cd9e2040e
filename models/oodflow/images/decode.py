"""The one decoder. Fitting and scoring both see an image only as the frame that it returns."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, UnidentifiedImageError

from oodflow.errors import InputError
from oodflow.images.arrays import array_to_image
from oodflow.images.colour import to_eight_bits
from oodflow.images.frames import Frame
from oodflow.images.limits import DEFAULT_LIMITS, ImageLimits
from oodflow.images.view import WHOLE, View, swaps_sides

Picture = bytes | np.ndarray | Image.Image

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "HEIF")
_JPEGS = ("JPEG", "MPO")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

register_heif_opener()
# `ImageLimits` takes the place of Pillow's own check, which warns below our limit and cannot be set for one call.
Image.MAX_IMAGE_PIXELS = None


def decode(picture: Picture, limits: ImageLimits = DEFAULT_LIMITS, view: View = WHOLE) -> Frame:
    """Turn a file's bytes, an array or a Pillow image into a frame, or raise `InputError`."""
    with _naming_the_cause():
        image = _open(picture, limits)
        # Scaled decoding changes the image in place, which a caller's own must be spared. And it would carry what lies
        # just outside a region into it.
        scalable = isinstance(picture, bytes) and image.format in _JPEGS and not view.roi
        return (_scaled_jpeg(image, view) if scalable else None) or view.frame(_upright(image))


def upright_image(picture: Picture, limits: ImageLimits = DEFAULT_LIMITS) -> Image.Image:
    """The whole picture at its own size, in mode L or RGB."""
    with _naming_the_cause():
        return _upright(_open(picture, limits))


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
    image = Image.open(io.BytesIO(data), formats=FORMATS)
    if image.format in _JPEGS:
        image.decodermaxblock = len(data)  # in one piece, so that a decoding thread waits for Python's lock only once
    return image


@contextmanager
def _naming_the_cause() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnidentifiedImageError:
        raise InputError("not an image: expected JPEG, PNG, WebP, TIFF, BMP, GIF, PPM, AVIF or HEIC") from None
    except Exception as error:  # Pillow's plug-ins raise nearly every type for a damaged file
        raise InputError(f"the image is truncated or damaged: {error}") from error


def _upright(image: Image.Image) -> Image.Image:
    image.load()  # before the orientation is read: Pillow turns a TIFF itself as it loads
    plain, turn = to_eight_bits(image), _turn(image)
    return plain if turn is None else plain.transpose(turn)


def _scaled_jpeg(image: Image.Image, view: View) -> Frame | None:
    (width, height), factor, turn = image.size, view.reduction(image.size), _turn(image)
    if factor == 1 or not (drafted := image.draft(None, (width // factor, height // factor))):
        return None
    size = (height, width) if swaps_sides(turn) else (width, height)
    return view.frame_of_reduced(to_eight_bits(image), round(width / drafted[1][2]), size, (0, 0, *size), turn)


def _turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers show a picture with corrupt EXIF as it is stored
        return None
