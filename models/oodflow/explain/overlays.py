"""A picture with its result drawn on it."""

import numpy as np
from PIL import Image, ImageDraw

from oodflow.inputs.frames import Box, Size
from oodflow.results import Result

_HEAT, _FIRST_BOX, _OTHER_BOXES = (255, 40, 0), (255, 230, 0), (255, 170, 60)
_LEAST_SIDE = 256
_GLOW = ([0.9, 1, 3], [0, 60, 130])
"""From heat to opacity. It stays low enough for the defect to be seen through it."""


def overlay(picture: Image.Image, result: Result, size: Size, shown: Box | None = None) -> Image.Image:
    """`picture` shows the box `shown` of an original of this size, or all of it. Small ones are enlarged."""
    left, top, width, height = shown or (0, 0, *size)
    zoom = max(1, -(-_LEAST_SIDE // max(picture.size)))
    canvas = picture.convert("RGB").resize((zoom * picture.width, zoom * picture.height), Image.Resampling.NEAREST)
    if result.ood and result.heatmap:
        opacity = Image.fromarray(np.interp(result.heatmap.values, *_GLOW).astype(np.uint8))
        across, down = opacity.width / size[0], opacity.height / size[1]
        right, bottom = min(opacity.width, (left + width) * across), min(opacity.height, (top + height) * down)
        part = (left * across, top * down, right, bottom)
        canvas.paste(_HEAT, mask=opacity.resize(canvas.size, Image.Resampling.BILINEAR, part))
    pen, across, down = ImageDraw.Draw(canvas), canvas.width / width, canvas.height / height
    stroke = max(2, max(canvas.size) // 300)
    for rank, region in reversed(list(enumerate(result.regions or []))):
        x, y, box_width, box_height = region.box
        corners = (
            (x - left) * across,
            (y - top) * down,
            (x + box_width - left) * across,
            (y + box_height - top) * down,
        )
        pen.rectangle(corners, outline=_OTHER_BOXES if rank else _FIRST_BOX, width=stroke // 2 if rank else stroke)
    return canvas
