"""Pillow's ways to shrink a picture, for any size and to the last bit. A grey level's difference can move a signal.

Pictures are H x W x channels, as whole numbers in doubles.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oodflow.exporting.wiring import Number, Wire

_ONE = 2**22
"""Pillow's weights are whole multiples of one over this."""


class Kernel(NamedTuple):
    reach: float
    weight: Callable[[Wire], Wire]


def _cubic(distance: Wire) -> Wire:
    x = distance.to("Abs")
    near, far = (x * 1.5 - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5
    return (x < 1) * near + (x >= 1) * (x < 2) * far


BICUBIC = Kernel(2, _cubic)
BOX = Kernel(0.5, lambda distance: (distance * -1 < 0.5) * (distance * -1 >= -0.5))


def resized(
    picture: Wire, height: Number, width: Number, extent: tuple[Wire, Wire] | None = None, kernel: Kernel = BICUBIC
) -> Wire:
    """As `frames.resampled`. Of the two passes down the picture, one changes nothing."""
    rows, columns = picture.length(0), picture.length(1)
    down, across = extent or (rows, columns)
    early = ((columns - width) * 2).to("Max", 0) < rows - height
    late = early * -1 + 1
    picture = _along_first_axis(picture, early * height + late * rows, early * down + late * rows, kernel)
    picture = _along_first_axis(picture.to("Transpose", perm=[1, 0, 2]), width, across, kernel)
    return _along_first_axis(picture.to("Transpose", perm=[1, 0, 2]), height, early * height + late * down, kernel)


def reduced(picture: Wire, factor: Wire) -> Wire:
    """The mean of each square of pixels."""
    counts = []
    for _ in range(2):
        picture = picture.to("Transpose", perm=[1, 0, 2])
        length = picture.length(0)
        starts = (length / factor).to("Ceil").counted() * factor
        places = starts.column() + factor.counted()
        picture = _weighted_sums(picture, places, places < length)
        counts.append((starts * -1 + length).to("Min", factor))
    count = (counts[1].column() * counts[0]).column()
    multiplier = picture.wiring.constant(2**24, np.float32).to("Div", count.cast(np.float32)).cast().to("Floor")
    return (picture + count // 2) * multiplier // 2**24


def nearest(picture: Wire, height: Wire, width: Wire) -> Wire:
    """Places are found by adding up steps, so that ties fall as Pillow's rounding makes them."""
    for axis, length in enumerate((height, width)):
        steps = ((length.counted() >= 1) + 1) * (picture.length(axis) / length / 2)
        picture = picture.take(steps.to("CumSum", picture.wiring.constant(0, np.int64)), axis)
    return picture


def _along_first_axis(picture: Wire, length: Number, extent: Wire, kernel: Kernel) -> Wire:
    scale = extent / length
    stretch = scale.to("Max", 1)
    centres = ((picture.wiring.node("Identity", length).counted() + 0.5) * scale).column()
    first = (centres - stretch * kernel.reach + 0.5).to("Floor").to("Max", 0)
    end = (centres + stretch * kernel.reach + 0.5).to("Floor").to("Min", picture.length(0))
    places = first + ((stretch * kernel.reach).to("Ceil") * 2 + 1).counted()
    weights = kernel.weight((places - centres + 0.5) * stretch.to("Reciprocal")) * (places < end)
    weights = (weights / weights.to("ReduceSum", [1]) * _ONE).to("Round")
    return ((_weighted_sums(picture, places, weights) + _ONE / 2) // _ONE).clip(0, 255)


def _weighted_sums(picture: Wire, places: Wire, weights: Wire) -> Wire:
    """For each row of `places`, one new row of the picture."""
    rows = picture.to("Flatten").take(places.to("Min", picture.length(0) - 1), 0)
    sums = weights.to("Unsqueeze", [1]).to("MatMul", rows)
    return sums.to("Reshape", places.length(0).with_others(picture.length(1), -1))
