"""Pillow's 8-bit modes to grey or RGB, as a viewer would show them."""

import io
from collections.abc import Callable
from contextlib import suppress

from PIL import Image, ImageCms

_SRGB = ImageCms.createProfile("sRGB")


def to_plain(image: Image.Image) -> Callable[[Image.Image], Image.Image] | None:
    """What turns any piece of this picture into mode L or RGB, if it is not so already."""
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        with suppress(OSError, ImageCms.PyCMSError):  # with a bad profile it is still a picture
            profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
            return ImageCms.buildTransform(profile, _SRGB, "CMYK", "RGB").apply
    # Some programs write an alpha channel and never fill it.
    unused_alpha = image.mode in ("RGBA", "LA") and image.getbbox(alpha_only=True) is None
    if image.has_transparency_data and not unused_alpha:
        return on_white
    return None if image.mode in ("L", "RGB") else lambda piece: piece.convert("RGB")


def on_white(image: Image.Image) -> Image.Image:
    layer = image.convert("RGBA")
    paper = Image.new("RGB", image.size, "white")
    paper.paste(layer, mask=layer)
    return paper
