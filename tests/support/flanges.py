"""Synthetic photographs of a turned steel flange on a dark belt, for the pictures in the docs."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

WIDTH, HEIGHT = 960, 720


def flange(seed: int, scratched: bool = False) -> Image.Image:
    random = np.random.default_rng(seed)
    y, x = np.indices((HEIGHT, WIDTH), np.float32)
    x = x - WIDTH / 2 - random.normal(0, 6)
    y = y - HEIGHT / 2 - random.normal(0, 6)
    radius = np.hypot(x, y)
    angle = np.arctan2(y, x)
    turn = random.normal(0.3, 0.04)
    to_holes = [np.hypot(x - 232 * np.cos(at), y - 232 * np.sin(at)) - 27 for at in turn + np.arange(6) * np.pi / 3]
    depth = np.minimum.reduce([305 - radius, radius - 78, *to_holes])  # how far inside the metal

    # Chamfers and a raised hub, lit from the upper left; and the sheen that a lathe's grooves give.
    relief = np.clip(depth, 0, 7) + np.clip(158 - radius, 0, 6)
    slope = sum(np.gradient(ndimage.gaussian_filter(relief, 1)))
    grooves = np.interp(radius, np.arange(0, 700, 0.9), random.normal(0, 1, 778))
    sheen = np.cos(angle - random.normal(0.8, 0.05)) ** 2
    steel = 112 + 74 * sheen**3 + 30 * sheen + (3 + 5 * sheen) * grooves + 48 * slope + 12 * (radius < 155)
    steel += 60 * ndimage.gaussian_filter(random.normal(size=radius.shape), 9)
    if scratched:
        line = Image.new("L", (WIDTH, HEIGHT))
        pen = ImageDraw.Draw(line)
        pen.line([(590, 196), (612, 222), (628, 250), (637, 272)], 255, 3, "curve")
        groove = np.asarray(line.filter(ImageFilter.GaussianBlur(0.8))) / 255 * random.uniform(0.7, 1, radius.shape)
        steel += 70 * np.roll(groove, (1, -3), (0, 1)) - 85 * groove

    cover = np.clip(depth + 0.5, 0, 1)
    shadow = ndimage.shift(ndimage.gaussian_filter(cover, 9), (12, 12), order=0)
    belt = (52 + 14 * ndimage.gaussian_filter(random.normal(size=radius.shape), 0.9)) * (1 - 0.65 * shadow)
    colours = (cover * steel)[..., None] * [0.98, 1, 1.04] + ((1 - cover) * belt)[..., None] * [0.8, 1, 1.02]
    lit = colours * (random.normal(1, 0.03) - 0.22 * (radius[..., None] / 600) ** 2)
    return Image.fromarray((lit + random.normal(0, 2, lit.shape)).clip(0, 255).astype(np.uint8))
