"""Where an image is strange: its heat map, and boxes in pixels of the original."""

import math

import numpy as np
import scipy

from oodflow.inputs.frames import Frame
from oodflow.results import Region

_MOST_REGIONS = 16
EDGE = 0.6
"""A region reaches as far as its heat stays above this share of its peak."""
_LEAST_PEAK = 1.05
MOST_CELLS_A_SIDE = 1024


def agreeing(heat: np.ndarray, flagged: bool, local: bool) -> np.ndarray:
    """Rescaled, if need be, so that heat passes 1 where an image is flagged for it, and nowhere in one that passes."""
    peak = max(float(heat.max()), 1e-9)
    return heat * (max(1, _LEAST_PEAK / peak) if local else 1 if flagged else min(1, 1 / peak))


def regions(heat: np.ndarray, frame: Frame) -> list[Region]:
    """Around each peak above 1, the strongest first. A lesser peak on the slope of a greater one belongs to it."""
    left, top, width, height = frame.box
    across = width / heat.shape[1]
    down = height / heat.shape[0]
    unclaimed = heat.copy()
    found: list[Region] = []
    while len(found) < _MOST_REGIONS and unclaimed.max() > 1:
        peak = float(unclaimed.max())
        place = np.unravel_index(unclaimed.argmax(), heat.shape)
        labels, _ = scipy.ndimage.label(heat >= EDGE * peak, np.ones((3, 3)))
        hill = labels == labels[place]
        if heat[hill].max() == peak:
            rows, columns = scipy.ndimage.find_objects(hill.astype(int))[0]
            x = math.floor(columns.start * across)
            y = math.floor(rows.start * down)
            right = min(width, math.ceil(columns.stop * across))
            bottom = min(height, math.ceil(rows.stop * down))
            found.append(Region(box=(left + x, top + y, right - x, bottom - y), score=round(peak, 2)))
            unclaimed[rows, columns] = 0
        else:
            labels, _ = scipy.ndimage.label(unclaimed >= EDGE * peak, np.ones((3, 3)))
            unclaimed[labels == labels[place]] = 0
    return found


def over_the_whole(heat: np.ndarray, frame: Frame) -> np.ndarray:
    """Cells as large as the region's, over all of the original. Outside the region they are 0."""
    if frame.box[2:] == frame.size:
        return heat
    for axis in (0, 1):
        start = frame.box[1 - axis]
        length = frame.box[3 - axis]
        whole = frame.size[1 - axis]
        own = heat.shape[axis]
        count = min(math.ceil(own * whole / length), max(own, MOST_CELLS_A_SIDE))
        # Each new cell takes the region's cell under its centre, or the hottest of those whose centres it holds.
        under = np.floor(((np.arange(count) + 0.5) * whole / count - start) * own / length).astype(int)
        lines = heat.swapaxes(0, axis)
        inside = (under >= 0) & (under < own)
        spread = np.where(inside[:, None], lines[under.clip(0, own - 1)], 0)
        np.maximum.at(spread, ((start + (np.arange(own) + 0.5) * length / own) * count / whole).astype(int), lines)
        heat = spread.swapaxes(0, axis)
    return heat
