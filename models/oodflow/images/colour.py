"""Every Pillow mode to 8-bit grey or RGB, as a viewer would show it."""

import io

import numpy as np
from PIL import Image, ImageCms

from oodflow.errors import InputError
from oodflow.images.arrays import unit_floats_to_bytes

_TIFF_BITS_PER_SAMPLE = 258
_SRGB = ImageCms.createProfile("sRGB")


def to_eight_bits(image: Image.Image) -> Image.Image:
    """Return the picture in mode L or RGB, with transparency laid on white."""
    if image.mode == "F":
        return Image.fromarray(unit_floats_to_bytes(np.asarray(image)))
    if image.mode.startswith("I"):
        return _from_deep_grey(image)
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
        return ImageCms.buildTransform(profile, _SRGB, "CMYK", "RGB").apply(image)
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        paper = Image.new("RGB", image.size, "white")
        paper.paste(layer, mask=layer)
        return paper
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _from_deep_grey(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    twelve_bits = getattr(image, "tag_v2", {}).get(_TIFF_BITS_PER_SAMPLE) == (12,)
    white = 4095 if twelve_bits else 65535
    if values.min() < 0 or values.max() > white:
        raise InputError(
            f"integer pixels from {values.min()} to {values.max()} have no known white level: save as 8 or 16 bits"
        )
    grey = np.rint(values.astype(np.float32) * (255 / white)).astype(np.uint8)
    if isinstance(clear := image.info.get("transparency"), int):
        grey[values == clear] = 255
    return Image.fromarray(grey)
