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
from oodflow.images.limits import DEFAULT_LIMITS, ImageLimits

Frame = np.ndarray
"""The whole picture, upright, as uint8 H x W x 3, with each side cut down to at most `FRAME_SIDE`."""

Picture = bytes | np.ndarray | Image.Image

FRAME_SIDE = 256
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


def decode(picture: Picture, limits: ImageLimits = DEFAULT_LIMITS) -> Frame:
    """Turn a file's bytes, an array or a Pillow image into a frame, or raise `InputError`."""
    with _naming_the_cause():
        if isinstance(picture, bytes):
            image = _open(picture, limits)
        else:
            image = array_to_image(picture) if isinstance(picture, np.ndarray) else picture
        limits.check_pixels(*image.size)
        # draft() changes the image in place, which a caller's own image must be spared.
        small = _shrink_jpeg(image) if isinstance(picture, bytes) and image.format in _JPEGS else None
        if small is None:
            image.load()  # before the orientation is read: Pillow turns a TIFF itself as it loads
            small = _shrink(_turn(to_eight_bits(image), image))
        return np.asarray(small.convert("RGB"))


def resize(frames: list[Frame], height: int, width: int) -> np.ndarray:
    """Stretch frames to one size: uint8 N x height x width x 3."""
    resized = np.empty((len(frames), height, width, 3), np.uint8)
    for row, frame in enumerate(frames):
        if frame.shape[:2] != (height, width):
            frame = np.asarray(Image.fromarray(frame).resize((width, height), Image.Resampling.BICUBIC))
        resized[row] = frame
    return resized


def _open(data: bytes, limits: ImageLimits) -> Image.Image:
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


def _reduction(image: Image.Image) -> int:
    """The factors are those of JPEG's own scaled decoding, so that a JPEG and its PNG twin give the same frame."""
    return next((factor for factor in (8, 4, 2) if min(image.size) >= factor * FRAME_SIDE), 1)


def _shrink(image: Image.Image) -> Image.Image:
    factor = _reduction(image)
    return _fit(image.reduce(factor) if factor > 1 else image, image.width / factor, image.height / factor)


def _shrink_jpeg(image: Image.Image) -> Image.Image | None:
    if _reduction(image) == 1 or not (drafted := image.draft(None, (FRAME_SIDE, FRAME_SIDE))):
        return None
    _, (_, _, width, height) = drafted
    return _turn(_fit(to_eight_bits(image), width, height), image)


def _fit(image: Image.Image, width: float, height: float) -> Image.Image:
    """Resize the top-left `width` x `height` of the image; a reduced image's last row and column are partial."""
    size = (min(image.width, FRAME_SIDE), min(image.height, FRAME_SIDE))
    return image if size == image.size else image.resize(size, Image.Resampling.BICUBIC, (0, 0, width, height))


def _turn(image: Image.Image, source: Image.Image) -> Image.Image:
    try:
        turn = _UPRIGHT.get(source.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers show a picture with corrupt EXIF as it is stored
        turn = None
    return image if turn is None else image.transpose(turn)
