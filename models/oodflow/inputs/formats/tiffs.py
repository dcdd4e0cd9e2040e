"""TIFF files: which pages are pictures, and their numbers as they were measured."""

import io
import json
import math
from contextlib import suppress
from typing import IO, Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from oodflow.errors import InputError, LimitError
from oodflow.inputs.formats.multiframe import MultiFrameReader
from oodflow.inputs.formats.rasters import Raster, usual_white
from oodflow.inputs.limits import ImageLimits

_MEASURED = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
_MOST_BANDS = 4
_OWN_SOFTWARE = "oodflow raster"
_ORIENTATION = 274


class Tiff(MultiFrameReader):
    def __init__(self, file: IO[bytes], limits: ImageLimits) -> None:
        self.file = file
        self._limits = limits
        file.seek(0)
        # With these on, tifffile reads every page of some microscopes' files as it opens them.
        self._tiff: Any
        self._tiff = tifffile.TiffFile(file, name="pages", is_lsm=False, is_ndpi=False, is_scanimage=False)
        sizes = {}
        for index, page in enumerate(self._tiff.pages):
            limits.check_pages(index + 1)
            if not (page.is_reduced or page.is_mask):
                sizes[index] = page.imagewidth, page.imagelength
        first = self._tiff.pages.first
        if not sizes and first.subifds:
            raise InputError("its pages are only thumbnails, as in a camera's raw file: convert it first")
        self._indices = [*sizes][: 1 if _is_pyramid([*sizes.values()]) else None] or [0]
        # ImageJ writes a large stack as one header and then all the pixels. So does any such stack that is cut short.
        bare = len(self._tiff.pages) == 1 and first.is_final and (self._tiff.is_imagej or self._tiff.is_shaped)
        self._bare_pages = _stated_pages(self._tiff) if bare else 1
        limits.check_pages(self._bare_pages)
        file.seek(self._tiff.pages.next_page_offset)
        following = int.from_bytes(
            file.read(self._tiff.tiff.offsetsize), "big" if self._tiff.byteorder == ">" else "little"
        )
        self.cut_short = (
            self._bare_pages == 1
            and following > 0
            and following + 2 * self._tiff.tiff.tagsize > file.seek(0, io.SEEK_END)
        )

    def __len__(self) -> int:
        return max(len(self._indices), self._bare_pages)

    def picture(self, number: int) -> Raster | Image.Image:
        bare = self._bare_pages > 1
        page = self._tiff.pages[0 if bare else self._indices[number]]
        self._limits.check_pixels(page.imagewidth, page.imagelength)
        bands = page.samplesperpixel
        if bands > _MOST_BANDS + (page.photometric == PHOTOMETRIC.SEPARATED):
            raise InputError(
                f"it has {bands} bands, and a picture has at most {_MOST_BANDS}: save the ones that matter"
            )
        if page.imagedepth > 1:
            raise InputError(f"it is a volume of {page.imagedepth} slices: save them as pages")
        if page.tilewidth * page.tilelength > self._limits.megapixels * 1e6:
            raise LimitError(f"each of its tiles is {self._limits.too_many_pixels}")
        if page.photometric in _MEASURED and np.min(page.bitspersample) >= 8:
            return _measured(page, self._bare(page, number) if bare else page.asarray(squeeze=False, maxworkers=1))
        if bare and number:
            raise InputError("a stack with one header must be grey or RGB")
        if page.planarconfig == tifffile.PLANARCONFIG.SEPARATE and np.max(page.bitspersample) > 8:
            raise InputError("separate planes of more than 8 bits must be grey or RGB")
        self.file.seek(0)
        image = Image.open(self.file, formats=["TIFF"])
        image.seek(self._indices[number])
        image.load()
        return image

    def _bare(self, page: Any, number: int) -> np.ndarray:
        self.file.seek(page.dataoffsets[0] + number * page.nbytes)
        stored = np.frombuffer(self.file.read(page.nbytes), page.dtype.newbyteorder(self._tiff.byteorder))
        if stored.nbytes < page.nbytes:
            raise InputError("the file is cut short before this page")
        return stored.astype(page.dtype).reshape(page.shaped)


def encoded(raster: Raster) -> bytes:
    """A file from which the same raster is read again."""
    channels = raster.values.shape[2]
    about = {"white": raster.white, "truncated": raster.truncated}
    file = io.BytesIO()
    tifffile.imwrite(
        file,
        raster.values[..., 0] if channels == 1 else raster.values,
        photometric="rgb" if channels > 2 else "minisblack",
        planarconfig=None if channels == 1 else "contig",
        extrasamples=["unassalpha"] if channels in (2, 4) else None,
        software=_OWN_SOFTWARE,
        description=json.dumps(about),
        metadata=None,
        extratags=[(_ORIENTATION, "H", 1, raster.orientation, True)],
    )
    return file.getvalue()


def _measured(page: Any, stored: np.ndarray) -> Raster:
    if stored.dtype.kind not in "uif":
        raise InputError("its pixels are neither whole nor real numbers")
    planes = stored[:, 0]
    values = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
    orientation = int(page.tags.valueof(_ORIENTATION, 1))
    bands = values.shape[2]
    extra = page.extrasamples[-1:]
    if page.software == _OWN_SOFTWARE:
        about = json.loads(page.description)
        return Raster(values, max(1.0, float(about["white"])), orientation, bool(about["truncated"]))
    white = (
        2**page.bitspersample - 1 if values.dtype.kind == "u" and page.bitspersample < 16 else usual_white(values.dtype)
    )
    if values.dtype == np.int8:  # viewers show these as the bytes that they are
        values = values.view(np.uint8)
    colours = 1 if bands < 3 else 3
    if extra == (EXTRASAMPLE.UNSPECIFIED,) and bands in (2, 4):
        values = values[..., :colours]
    elif extra == (EXTRASAMPLE.ASSOCALPHA,) and bands in (2, 4) and values[..., -1].any():
        values[..., :colours] = (values[..., :colours] * (white / values[..., -1:].clip(min=white / 1e6))).clip(
            max=white
        )
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        values = values if values.dtype != np.int16 else values.astype(np.int32)
        values[..., :colours] = white - values[..., :colours]
    return Raster(values, white, orientation, bands > 2 and white == 65535 and values.dtype == np.uint16)


def _stated_pages(tiff: Any) -> int:
    if tiff.is_imagej:
        return int(tiff.imagej_metadata.get("images", 1))
    with suppress(ValueError, KeyError):
        return max(1, math.prod(json.loads(tiff.pages.first.shaped_description)["shape"]) // tiff.pages.first.size)
    return 1


def _is_pyramid(sizes: list[tuple[int, int]]) -> bool:
    """Whether the later pages are smaller copies of the first, which some programs do not mark as such."""
    (width, height), *others = sizes or [(0, 0)]
    return all(
        0 < 2 * across <= width + 1 and math.isclose(across * height / width, down, abs_tol=1.5)
        for across, down in others
    )
