"""Small pictures for pages."""

import base64
import io

from PIL import Image

from oodflow.inputs.frames import Frame, resized, with_area


def preview(frame: Frame, side: int) -> Image.Image:
    """What the detector looked at, in its true shape, and with no side longer than `side`."""
    size = frame.box[2:]
    area = size[0] * size[1] * min(1, side / max(size)) ** 2
    return Image.fromarray(
        resized(frame.overview if frame.detail is None else frame.detail, with_area(size, area, 1, side))
    )


def thumbnail_url(frame: Frame) -> str:
    return data_url(preview(frame, 128))


def data_url(image: Image.Image, form: str = "webp") -> str:
    """WebP is the smaller, and JPEG many times sooner made."""
    image.save(buffer := io.BytesIO(), form, quality=85)
    return f"data:image/{form};base64," + base64.b64encode(buffer.getvalue()).decode()
