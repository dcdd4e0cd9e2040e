"""A picture as its sensor's own numbers, which may have more than 8 bits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from oodflow.errors import InputError
from oodflow.inputs.formats.colour import on_white
from oodflow.inputs.formats.upright import TURNS, Corners, Upright
from oodflow.inputs.window import Levels, Window

_ROUNDING_SLACK = 1e-3
_STRAY_PIXELS = 0.001
_SURVEYED_SIDE = 1024
_NORMALISED_REACH = 12
_FIT_ON_SUCH = "use a detector that was fitted on such images"


@dataclass(frozen=True, eq=False)
class Raster:
    values: np.ndarray
    """H x W x C. Of two or four channels, the last is alpha."""
    white: float
    """What the format takes as white. Zero is black."""
    orientation: int = 1
    truncated: bool = False
    """Whether 16 bits become 8 by dropping the low ones. Stored detectors expect that of colour files."""

    @property
    def size(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[0]

    @property
    def looks_normalised(self) -> bool:
        return self._is_float and -_NORMALISED_REACH < self._range[0] < -0.05 and self._range[1] < _NORMALISED_REACH

    def levels(self) -> Levels | None:
        """The levels that it uses, without dead and hot pixels. None if 8 bits hold it."""
        if self.white == 255 and self._in_range:
            return None
        self._require_numbers()
        step = -(-max(self.size) // _SURVEYED_SIDE)
        sample = self._colours[::step, ::step].astype(np.float64).ravel()
        as_bytes = sample * (255 / self.white)
        if self._in_range and np.allclose(as_bytes, np.rint(as_bytes), rtol=0, atol=1e-3):
            return None
        low, high = np.quantile(sample, [_STRAY_PIXELS, 1 - _STRAY_PIXELS])
        return Levels(float(low), float(high), self.white if self._in_range else None)

    def upright(self, window: Window | None) -> Upright:
        turn = TURNS.get(self.orientation)
        factor = self._factor(window)
        has_alpha = self.values.shape[2] in (2, 4) and bool(self.values[..., -1].any())

        def piece(corners: Corners) -> Image.Image:
            left, top, right, bottom = corners
            rows = slice(top, bottom)
            columns = slice(left, right)
            colours = self._colours[rows, columns]
            pixels = window.to_bytes(colours * np.float64(factor)) if window else self._to_bytes(colours)
            image = Image.fromarray(np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))
            if has_alpha:
                image.putalpha(Image.fromarray(self._to_bytes(self.values[rows, columns, -1])))
            return on_white(image) if has_alpha else image

        return Upright(self.size, piece, turn)

    def range_error(self) -> InputError:
        low, high = self._range
        if not self._is_float:
            return InputError(f"integer pixels from {low:g} to {high:g} have no known white level: {_FIT_ON_SUCH}")
        if not self.looks_normalised:
            remedy = f"rescale them, or {_FIT_ON_SUCH}"
        elif self.values.shape[2] == 1:
            remedy = "this is a normalised image, or a matrix of features. Pass images without Normalize"
        else:
            remedy = "they look normalised. Pass images without Normalize, since oodflow does that itself"
        return InputError(f"float pixels must lie in [0, 1], but these run from {low:g} to {high:g}: {remedy}")

    def _factor(self, window: Window | None) -> float:
        """The factor that puts its values on the window's scale. Counts stay counts in any file."""
        self._require_numbers()
        if window is None:
            if not self._in_range:
                raise self.range_error()
            return 1
        if self.values.dtype == np.uint8 and not window.takes_eight_bits:
            raise no_eight_bits(window)
        if window.white is None:
            return 1
        both_counts = min(self.white, window.white) > 255
        return window.white / self.white if self._in_range and not both_counts else 1

    def _to_bytes(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.uint8 and self.white == 255:
            return values
        if self.truncated:
            return (values >> 8).astype(np.uint8)
        return np.rint((values.astype(np.float32) * (255 / self.white)).clip(0, 255)).astype(np.uint8)

    def _require_numbers(self) -> None:
        if not np.isfinite(self._range).all():
            raise InputError(
                "some pixels are NaN or infinite: replace them with levels in [0, 1], or in their own range"
            )

    @property
    def _colours(self) -> np.ndarray:
        return self.values[..., : 1 if self.values.shape[2] < 3 else 3]

    @property
    def _is_float(self) -> bool:
        return self.values.dtype.kind == "f"

    @cached_property
    def _range(self) -> tuple[float, float]:
        return (0, 0) if self.values.dtype == np.uint8 else (float(self._colours.min()), float(self._colours.max()))

    @property
    def _in_range(self) -> bool:
        return self._range[0] >= -_ROUNDING_SLACK and self._range[1] <= self.white + _ROUNDING_SLACK


def usual_white(dtype: np.dtype) -> float:
    return 1 if dtype.kind in "bf" else 255 if dtype.itemsize == 1 else 65535


def no_eight_bits(window: Window) -> InputError:
    depth = f"{int(window.white).bit_length()}-bit images" if window.white else "images of more than 8 bits"
    return InputError(
        f"this image has 8 bits, but the detector was fitted on {depth}, and looks at their levels from "
        f"{window.low:g} to {window.high:g}: send the sensor's own values"
    )
