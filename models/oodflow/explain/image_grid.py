"""Many small images as one picture."""

import math

import numpy as np
from PIL import Image

_LEAST_SIDE = 64
_GAP = 2


def contact_sheet(images: np.ndarray, columns: int | None = None) -> Image.Image:
    """`images` is uint8 N x H x W x 3. Small ones are enlarged by a whole factor, so that no pixel is invented."""
    columns, zoom = columns or math.isqrt(len(images) - 1) + 1, math.ceil(_LEAST_SIDE / images.shape[1])
    height, width = (side * zoom + _GAP for side in images.shape[1:3])
    sheet = Image.new("RGB", (columns * width - _GAP, math.ceil(len(images) / columns) * height - _GAP), "white")
    for index, image in enumerate(images.repeat(zoom, 1).repeat(zoom, 2)):
        sheet.paste(Image.fromarray(image), (index % columns * width, index // columns * height))
    return sheet
