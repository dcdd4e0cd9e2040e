"""Arrays as pictures: which axis is which, and what counts as white."""

import numpy as np
from PIL import Image

from oodflow.errors import InputError
from oodflow.inputs.formats.rasters import Raster, usual_white

_CHANNEL_COUNTS = (1, 3, 4)


def check_dtype(dtype: np.dtype) -> None:
    if dtype.kind not in "bf" and dtype.name not in ("uint8", "uint16", "int16"):
        raise InputError(f"an array of {dtype} has no known white level: use uint8, uint16, int16 or floats")


def is_stack(shape: tuple[int, ...]) -> bool:
    """Tell a stack of images from a single image."""
    if len(shape) not in (2, 3, 4) or min(shape[-2:]) < 1 or min(shape) < 0:
        raise InputError(f"an array of shape {shape} is not images: use N x H x W, N x H x W x C or N x C x H x W")
    if len(shape) == 3 and shape[0] in (3, 4) and shape[2] not in _CHANNEL_COUNTS:
        raise InputError(
            f"an array of shape {shape} could be one colour image or {shape[0]} grey ones: "
            "add an axis, to make it 1 x C x H x W or N x H x W x 1"
        )
    stack = len(shape) == 4 or (len(shape) == 3 and shape[2] not in _CHANNEL_COUNTS)
    _channel_axis(shape[1:] if stack else shape)
    return stack


def array_to_picture(values: np.ndarray) -> Image.Image | Raster:
    """Convert one image: H x W, H x W x C or C x H x W."""
    check_dtype(values.dtype)
    axis = _channel_axis(values.shape)
    values = values[..., None] if axis is None else np.moveaxis(values, axis, -1)
    if values.dtype != np.uint8:
        return Raster(values.astype(np.float32) if values.dtype.kind == "b" else values, usual_white(values.dtype))
    return Image.fromarray(np.ascontiguousarray(values[..., 0] if values.shape[2] == 1 else values))


def _channel_axis(shape: tuple[int, ...]) -> int | None:
    if len(shape) not in (2, 3) or 0 in shape:
        raise InputError(f"an array of shape {shape} is not one image: use H x W, H x W x C or C x H x W")
    if len(shape) == 2:
        return None
    axes = [axis for axis in (0, 2) if shape[axis] in _CHANNEL_COUNTS]
    if len(axes) != 1:
        raise InputError(
            f"cannot tell the channels in an image of shape {shape}: "
            "either the first or the last axis, and not both, must be of length 1, 3 or 4"
        )
    return axes[0]
