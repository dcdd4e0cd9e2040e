"""From a frame that FFmpeg has decoded to a raster, as a player would show it."""

from contextlib import suppress
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer

from oodflow.errors import InputError
from oodflow.inputs.formats.rasters import Raster
from oodflow.inputs.limits import ImageLimits

_TURNS = {90: 8, 180: 3, 270: 6}
"""From degrees anticlockwise to EXIF's orientations."""
_MIRRORINGS = {(-1, 0, 0, 1): 2, (1, 0, 0, -1): 4, (0, 1, 1, 0): 5, (0, -1, -1, 0): 7}
"""From the signs of a display matrix's upper left corner to EXIF's orientations."""
_MOST_STRETCH = 4
_CONSUMER_BITS = 10
"""Up to this depth, YUV is a phone's or a broadcast's picture, and not a sensor's counts."""


def picture_stream(container: Any) -> Any:
    """The container's first video stream. Cover art is no video."""
    for stream in container.streams.video:
        if stream.codec_context and not stream.disposition & av.stream.Disposition.attached_pic:
            return stream
    raise InputError("it holds no video that can be decoded, or was cut short before its index")


def raster_of(frame: av.VideoFrame, pixel_aspect: Fraction | None, limits: ImageLimits) -> Raster:
    """The frame with square pixels. One of more than 8 bits keeps its sensor's counts."""
    width = frame.width
    if pixel_aspect and 1 / _MOST_STRETCH <= pixel_aspect <= _MOST_STRETCH:
        width = max(1, round(frame.width * pixel_aspect))
    limits.check_pixels(max(width, frame.width), frame.height)
    resizing: dict[str, Any] = {} if width == frame.width else {"width": width, "interpolation": "BICUBIC"}
    components = frame.format.components
    bits = min(16, components[0].bits)
    is_yuv = len(components) >= 3 and not frame.format.is_rgb
    if bits <= (_CONSUMER_BITS if is_yuv else 8):
        return Raster(frame.to_ndarray(format="rgb24", **resizing), 255, _orientation(frame))
    widened: np.ndarray = frame.to_ndarray(format="gray16le" if len(components) < 3 else "rgb48le", **resizing)
    return Raster(np.atleast_3d(widened >> (16 - bits)), 2**bits - 1, _orientation(frame))


def _orientation(frame: av.VideoFrame) -> int:
    # Not `frame.side_data`, which ties the frame into a reference cycle. PyAV raises for types that it does not know.
    with suppress(KeyError, ValueError):
        matrix = np.frombuffer(bytes(SideDataContainer(frame)["DISPLAYMATRIX"]), np.int32)  # type: ignore[call-arg]
        signs = tuple(np.sign(matrix[[0, 1, 3, 4]]).tolist())
        if signs in _MIRRORINGS:
            return _MIRRORINGS[signs]
    return _TURNS.get(round(frame.rotation) % 360, 1)
