"""Small pictures for pages."""

import base64
import io

from PIL import Image

from oodflow.images.decode import Frame


def thumbnail_url(frame: Frame, side: int = 128) -> str:
    """A `data:` URL of the frame: the picture as the detector saw it."""
    image, buffer = Image.fromarray(frame), io.BytesIO()
    image.thumbnail((side, side))
    image.save(buffer, "WEBP", quality=85)
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()
