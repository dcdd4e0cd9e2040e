"""The small changes that should not matter, and random variants of an image that show them to a fit."""

import io
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field

from oodflow.config import ToleranceName

_TINT_LEVELS = 100
"""A white balance that may change by 2% may also shift each colour by 2 levels, as a camera's black level does."""


class Tolerance(BaseModel, frozen=True):
    light: float = Field(description="The most by which the gain may change, as a share.")
    white_balance: float = Field(description="The same, for one colour.")
    shift: float = Field(description="As a share of the width and the height.")
    zoom: float
    turn: float = Field(description="In degrees.")
    jpeg_quality: int | None = Field(description="The lowest.")

    @classmethod
    def named(cls, name: ToleranceName, deep: bool) -> Self | None:
        """Images of more than 8 bits are measurements, so their levels get no tolerance."""
        if name == "none":
            return None
        if name == "normal":
            tolerance = cls(light=0.1, white_balance=0.02, shift=0.02, zoom=0.02, turn=2, jpeg_quality=75)
        else:
            tolerance = cls(light=0.25, white_balance=0.05, shift=0.05, zoom=0.05, turn=5, jpeg_quality=50)
        return tolerance.model_copy(update={"light": 0, "white_balance": 0, "jpeg_quality": None} if deep else {})

    def draw(self, random: np.random.Generator) -> "Variation":
        """Resampling and compression soften a picture as no real move does, so only some variants get them."""
        either_way = random.uniform(-1, 1, 11)
        warped = random.random() < 1 / 3
        compressed = self.jpeg_quality is not None and random.random() < 1 / 4
        gains = (1 + self.light * either_way[0]) * (1 + self.white_balance * either_way[1:4])
        return Variation(
            gains=tuple(gains.tolist()),
            tint=tuple((_TINT_LEVELS * self.white_balance * either_way[8:]).tolist()),
            shift=(self.shift * either_way[4], self.shift * either_way[5]),
            zoom=1 + warped * self.zoom * either_way[6],
            turn=warped * self.turn * either_way[7],
            mirrored_edge=random.random() < 1 / 2,
            jpeg_quality=int(random.integers(self.jpeg_quality or 0, 96)) if compressed else None,
        )


@dataclass(frozen=True)
class Variation:
    gains: tuple[float, ...]
    tint: tuple[float, ...]
    shift: tuple[float, float]
    zoom: float
    turn: float
    mirrored_edge: bool
    """What a move brings into view is made up: by mirroring the picture, or by repeating its outermost pixels."""
    jpeg_quality: int | None

    def __call__(self, image: Image.Image) -> Image.Image:
        curves = np.outer(self.gains, np.arange(256)) + np.array(self.tint)[:, None]
        levels = curves.round().clip(0, 255).astype(int)
        varied = self._moved(image).convert("RGB").point(levels.ravel().tolist())
        if self.jpeg_quality is None:
            return varied
        file = io.BytesIO()
        varied.save(file, "JPEG", quality=self.jpeg_quality)
        return Image.open(file).convert("RGB")

    def _moved(self, image: Image.Image) -> Image.Image:
        width, height = image.size
        across = round(self.shift[0] * width)
        down = round(self.shift[1] * height)
        angle = math.radians(self.turn)
        margin = max(abs(across), abs(down)) + math.ceil(max(image.size) * (abs(angle) + abs(self.zoom - 1)) / 2) + 2
        pixels = np.asarray(image)
        margins = [(margin, margin)] * 2 + [(0, 0)] * (pixels.ndim - 2)
        padded = Image.fromarray(np.pad(pixels, margins, "symmetric" if self.mirrored_edge else "edge"))
        left = margin + across
        top = margin + down
        if self.zoom == 1 and not angle:
            return padded.crop((left, top, left + width, top + height))
        cos = math.cos(angle) / self.zoom
        sin = math.sin(angle) / self.zoom
        x = left + width / 2 - (cos * width + sin * height) / 2
        y = top + height / 2 - (cos * height - sin * width) / 2
        return padded.transform(
            image.size, Image.Transform.AFFINE, (cos, sin, x, -sin, cos, y), Image.Resampling.BICUBIC
        )
