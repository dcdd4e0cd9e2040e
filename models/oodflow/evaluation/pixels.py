"""How well heat maps and boxes match true defects. Pixels are counted in bins of heat, so memory stays flat."""

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field
from scipy import ndimage

from oodflow.inputs.frames import Box, Size
from oodflow.results import Result

_BINS = 4000
_LOWEST = -2.0
_HIGHEST = 18.0
_MOST_FALSE_SHARE = 0.3
_LARGEST_BOX = 0.25
_SAMPLED_SIDE = 256


class Location(BaseModel):
    masks: int = Field(description="The strange images that have one. The figures leave out the others.")
    pixel_auroc: float
    aupro: float = Field(description="The mean overlap with each defect, up to 30% of sound pixels flagged.")
    flagged: int
    boxed: int = Field(
        description="Of those flagged: the first box touches the defect, and is under a quarter of the image."
    )


class PixelCounts:
    """Histograms of heat over sound pixels, over defective ones, and over defects with each weighing one."""

    def __init__(self) -> None:
        self.sound, self.defective, self.defects = np.zeros((3, _BINS))
        self.masks = self.flagged = self.boxed = 0

    def add_normal(self, heat: np.ndarray, size: Size) -> None:
        self.sound += (
            np.bincount(_binned(heat, (_SAMPLED_SIDE, _SAMPLED_SIDE)).ravel(), minlength=_BINS)
            * size[0]
            * size[1]
            / _SAMPLED_SIDE**2
        )

    def add_strange(self, heat: np.ndarray, size: Size, mask: np.ndarray, result: Result) -> None:
        bins = _binned(heat, (mask.shape[1], mask.shape[0]))
        area = size[0] * size[1] / mask.size
        defect = ndimage.label(mask, np.ones((3, 3)))[0][mask]
        self.sound += np.bincount(bins[~mask], minlength=_BINS) * area
        self.defective += np.bincount(bins[mask], minlength=_BINS) * area
        self.defects += np.bincount(bins[mask], 1 / np.bincount(defect)[defect], _BINS)
        self.masks += 1
        self.flagged += bool(result.ood)
        self.boxed += bool(result.regions and _is_on(result.regions[0].box, size, mask))

    def location(self, normal: "PixelCounts") -> Location | None:
        if not self.defective.any():
            return None
        false, true, overlap = (
            _share_above(each) for each in (self.sound + normal.sound, self.defective, self.defects)
        )
        shares = np.linspace(0, _MOST_FALSE_SHARE, 3001)
        return Location(
            masks=self.masks,
            pixel_auroc=float(np.trapezoid(true, false)),
            aupro=float(np.interp(shares, false, overlap).mean()),
            flagged=self.flagged,
            boxed=self.boxed,
        )


def _binned(heat: np.ndarray, size: Size) -> np.ndarray:
    fine = np.asarray(Image.fromarray(heat.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))
    return ((fine - _LOWEST) * (_BINS / (_HIGHEST - _LOWEST))).clip(0, _BINS - 1).astype(np.int16)


def _share_above(counts: np.ndarray) -> np.ndarray:
    return np.append(0, counts[::-1].cumsum()) / counts.sum()


def _is_on(box: Box, size: Size, mask: np.ndarray) -> bool:
    x, y, width, height = np.array(box) * np.tile(np.divide(mask.shape[::-1], size), 2)
    touched = mask[int(y) : int(np.ceil(y + height)), int(x) : int(np.ceil(x + width))].any()
    return bool(touched and width * height < _LARGEST_BOX * mask.size)
