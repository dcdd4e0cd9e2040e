"""Synthetic kits: about ten parts of several kinds, loose on a belt or in a tray, under changing light."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

SIDE = 320
_ZOOM = 2
_RADIUS = 19


class Kind(NamedTuple):
    shape: str
    colour: tuple[int, int, int]


STYLES = {
    "coloured": (Kind("disc", (190, 60, 50)), Kind("disc", (60, 150, 70)), Kind("disc", (60, 80, 190))),
    "mixed": (Kind("ring", (185, 185, 195)), Kind("bar", (190, 160, 70)), Kind("nut", (45, 45, 50))),
    "steel": (Kind("ring", (190, 190, 195)), Kind("bar", (190, 190, 195)), Kind("nut", (190, 190, 195))),
}
_RIGHT = [0, 0, 0, 0, 1, 1, 1, 2, 2, 2]
FAULTS = ("missing", "extra", "wrong_mix")


def loose(style: str, count: int, seed: int, fault: str | None = None) -> list[np.ndarray]:
    random, pictures = np.random.default_rng(seed), []
    for _ in range(count):
        kinds = list(random.permutation(_RIGHT))
        if fault == "missing":
            kinds.pop()
        elif fault == "extra":
            kinds.append(random.integers(3))
        elif fault == "wrong_mix":
            kinds[0] = (kinds[0] + random.integers(1, 3)) % 3
        places: list[np.ndarray] = []
        while len(places) < len(kinds):
            place = random.uniform(1.5 * _RADIUS, SIDE - 1.5 * _RADIUS, 2)
            if all(np.linalg.norm(place - other) > 2.3 * _RADIUS for other in places):
                places.append(place)
        pictures.append(_photograph(style, kinds, places, random))
    return pictures


def tray(style: str, count: int, seed: int, fault: str | None = None) -> list[np.ndarray]:
    random, pictures = np.random.default_rng(seed), []
    for _ in range(count):
        kinds = list(_RIGHT[1:])
        if fault == "swapped":
            first = random.integers(len(kinds))
            second = random.choice([index for index, kind in enumerate(kinds) if kind != kinds[first]])
            kinds[first], kinds[second] = kinds[second], kinds[first]
        places = [SIDE * (np.array(cell) + 1) / 4 + random.normal(0, 2, 2) for cell in np.ndindex(3, 3)]
        pictures.append(_photograph(style, kinds, places, random))
    return pictures


def _photograph(style: str, kinds: list[int], places: list[np.ndarray], random: np.random.Generator) -> np.ndarray:
    canvas = Image.new("RGB", (_ZOOM * SIDE,) * 2, belt := (112, 108, 102))
    pen = ImageDraw.Draw(canvas)
    for kind, place in zip(kinds, places, strict=True):
        (shape, colour), centre = STYLES[style][kind], tuple(_ZOOM * place)
        radius, angle = _ZOOM * _RADIUS * random.uniform(0.97, 1.03), random.uniform(0, 360)
        if shape == "bar":
            reach = radius * np.array([np.cos(angle), np.sin(angle)])
            pen.line([tuple(centre - reach), tuple(centre + reach)], colour, round(radius * 0.7))
        else:
            pen.regular_polygon((*centre, radius), 6 if shape == "nut" else 60, angle, colour)
        if shape in ("ring", "nut"):
            pen.circle(centre, radius * (0.6 if shape == "ring" else 0.35), belt)
    across = np.linspace(-1, 1, SIDE)
    slope = 1 + random.uniform(-0.08, 0.08) * across[:, None] + random.uniform(-0.08, 0.08) * across
    light = slope[..., None] * random.uniform(0.8, 1.2) * random.uniform(0.97, 1.03, 3)
    pixels = np.asarray(canvas.reduce(_ZOOM)) * light + random.normal(0, 3, (SIDE, SIDE, 3))
    return pixels.round().clip(0, 255).astype(np.uint8)
