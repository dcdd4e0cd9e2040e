"""Every Pillow mode to 8-bit grey or RGB, as a viewer would show it."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageCms

from oodflow.errors import InputError
from oodflow.images.arrays import unit_floats_to_bytes

_TIFF_BITS_PER_SAMPLE = 258
_SRGB = ImageCms.createProfile("sRGB")


def to_eight_bits(image: Image.Image) -> Callable[[Image.Image], Image.Image] | None:
    """What turns any piece of this picture into mode L or RGB, if it is not so already."""
    if image.mode == "F":
        return lambda piece: Image.fromarray(unit_floats_to_bytes(np.asarray(piece)))
    if image.mode.startswith("I"):
        twelve_bits = getattr(image, "tag_v2", {}).get(_TIFF_BITS_PER_SAMPLE) == (12,)
        return lambda piece: _from_deep_grey(piece, 4095 if twelve_bits else 65535)
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
        return ImageCms.buildTransform(profile, _SRGB, "CMYK", "RGB").apply
    if image.has_transparency_data:
        return _on_white
    return None if image.mode in ("L", "RGB") else lambda piece: piece.convert("RGB")


def _on_white(image: Image.Image) -> Image.Image:
    layer, paper = image.convert("RGBA"), Image.new("RGB", image.size, "white")
    paper.paste(layer, mask=layer)
    return paper


def _from_deep_grey(image: Image.Image, white: int) -> Image.Image:
    values = np.asarray(image)
    if values.min() < 0 or values.max() > white:
        raise InputError(
            f"integer pixels from {values.min()} to {values.max()} have no known white level: save as 8 or 16 bits"
        )
    grey = np.rint(values.astype(np.float32) * (255 / white)).astype(np.uint8)
    if isinstance(clear := image.info.get("transparency"), int):
        grey[values == clear] = 255
    return Image.fromarray(grey)
