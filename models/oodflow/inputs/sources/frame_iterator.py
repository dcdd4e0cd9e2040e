"""From a video, a TIFF or a DICOM file to one item for each of its pictures."""

from collections.abc import Iterator
from functools import partial
from typing import IO

from oodflow.errors import InputError
from oodflow.inputs.decode import Picture, naming_the_cause, open_multiframe
from oodflow.inputs.formats import filetypes
from oodflow.inputs.formats.multiframe import FrameSampling, MultiFrameReader
from oodflow.inputs.items import Item
from oodflow.inputs.limits import ImageLimits


def items(name: str, file: IO[bytes], limits: ImageLimits, sampling: FrameSampling) -> Iterator[Item] | None:
    """None for a TIFF of one page, which is an image like any other."""
    file.seek(0)
    is_dicom = filetypes.multiframe_kind(file.read(filetypes.HEAD_BYTES)) == filetypes.DICOM
    try:
        reel = open_multiframe(file, limits)
    except InputError as error:
        return iter([Item.broken(name, error)])
    if reel.times or len(reel) > 1 or reel.cut_short:
        return _numbered(name, reel, sampling)
    reel.file.seek(0)
    return iter([Item.holding(name, reel.file.read())]) if is_dicom else None


def item(name: str, reel: MultiFrameReader, number: int) -> Item:
    return Item(
        name, partial(_picture, reel, number), False, reel.times[number] if reel.times else None, (reel, number)
    )


def _numbered(name: str, reel: MultiFrameReader, sampling: FrameSampling) -> Iterator[Item]:
    for number in sampling.numbers(reel.times) if reel.times else range(len(reel)):
        yield item(f"{name}#{number}", reel, number)
    if reel.cut_short:
        yield Item.broken(f"{name}#{len(reel)}", InputError("the file is cut short here, and the rest is missing"))


@naming_the_cause()
def _picture(reel: MultiFrameReader, number: int) -> Picture:
    return reel.picture(number)
