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
    """The file's pictures. None for a TIFF of one page, which is an image like any other."""
    file.seek(0)
    is_dicom = filetypes.multiframe_kind(file.read(filetypes.HEAD_BYTES)) == filetypes.DICOM
    try:
        reader = open_multiframe(file, limits)
    except InputError as error:
        return iter([Item.broken(name, error)])
    if reader.times or len(reader) > 1 or reader.cut_short:
        return _numbered(name, reader, sampling)
    reader.file.seek(0)
    return iter([Item.holding(name, reader.file.read())]) if is_dicom else None


def item(name: str, reader: MultiFrameReader, number: int) -> Item:
    time = reader.times[number] if reader.times else None
    return Item(name, partial(_picture, reader, number), time=time, place=(reader, number))


def _numbered(name: str, reader: MultiFrameReader, sampling: FrameSampling) -> Iterator[Item]:
    times = reader.times
    taken = False
    for number in sampling.numbers(times) if times else range(len(reader)):
        taken = True
        yield item(f"{name}#{number}", reader, number)
    ends_earlier = times and sampling.end is not None and sampling.end <= times[-1]
    if reader.cut_short and not ends_earlier:
        yield Item.broken(f"{name}#{len(reader)}", InputError("the file is cut short here, and the rest is missing"))
    elif times and not taken:
        cause = f"no frame lies between start and end: the video's last frame is at {times[-1]:g} seconds"
        yield Item.broken(name, InputError(cause))


@naming_the_cause()
def _picture(reader: MultiFrameReader, number: int) -> Picture:
    return reader.picture(number)
