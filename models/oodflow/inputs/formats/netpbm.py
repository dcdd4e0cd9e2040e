"""PGM and PPM files of more than 8 bits, whose counts Pillow would rescale."""

import re

import numpy as np
from PIL import Image

from oodflow.inputs.formats.rasters import Raster

_GAP = rb"(?:\s|#[^\r\n]*[\r\n])+"
_HEADER = re.compile(rb"P([2356])%b\d+%b\d+%b(\d+)\s" % (_GAP, _GAP, _GAP))
_COMMENT = re.compile(rb"#[^\r\n]*")
_BINARY = (b"5", b"6")


def deep_raster(data: bytes, image: Image.Image) -> Raster | None:
    """The file's own counts. None if it has 8 bits or floats. `image` is the same file, opened but not loaded."""
    header = _HEADER.match(data)
    if not header or int(header[2]) <= 255:
        return None
    shape = (image.height, image.width, len(image.getbands()))
    count = shape[0] * shape[1] * shape[2]
    if header[1] in _BINARY:
        counts = np.frombuffer(data, ">u2", count, header.end())
    else:
        counts = np.fromstring(_COMMENT.sub(b"", data[header.end() :]), np.uint16, sep=" ")[:count]
    return Raster(counts.astype(np.uint16).reshape(shape), int(header[2]))
