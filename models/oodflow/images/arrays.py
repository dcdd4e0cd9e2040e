"""Arrays as pictures: which axis is which, and what counts as white."""

import numpy as np
from PIL import Image

from oodflow.errors import InputError

_CHANNEL_COUNTS = (1, 3, 4)
_ROUNDING_SLACK = 1e-3


def unit_floats_to_bytes(values: np.ndarray) -> np.ndarray:
    low, high = values.min(), values.max()
    if not (low >= -_ROUNDING_SLACK and high <= 1 + _ROUNDING_SLACK):  # also true for NaN
        raise InputError(f"float pixels must lie in [0, 1], but these run from {low:g} to {high:g}: rescale them")
    return np.rint(values.astype(np.float32).clip(0, 1) * 255).astype(np.uint8)


def check_dtype(dtype: np.dtype) -> None:
    if dtype.kind not in "bf" and not (dtype.kind == "u" and dtype.itemsize <= 2):
        raise InputError(f"an array of {dtype} has no known white level: use uint8, uint16, or floats in [0, 1]")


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


def array_to_image(values: np.ndarray) -> Image.Image:
    """Convert one image: H x W, H x W x C or C x H x W."""
    check_dtype(values.dtype)
    if (axis := _channel_axis(values.shape)) is not None:
        values = values.squeeze(axis) if values.shape[axis] == 1 else np.moveaxis(values, axis, -1)
    if values.dtype != np.uint8:
        values = unit_floats_to_bytes(values / np.float32(65535) if values.dtype.kind == "u" else values)
    return Image.fromarray(np.ascontiguousarray(values))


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
