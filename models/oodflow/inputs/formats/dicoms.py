"""DICOM files. The header names a patient, so only what describes the pixels is read, and no error quotes it."""

import io
import logging
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import imagecodecs
import numpy as np
import pydicom
from pydicom import encaps, pixels, uid

from oodflow.errors import InputError, LimitError
from oodflow.inputs.formats.multiframe import MultiFrameReader
from oodflow.inputs.formats.rasters import Raster
from oodflow.inputs.limits import ImageLimits

_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_RESCALE = ("RescaleSlope", "RescaleIntercept")
_KEPT = (
    *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "PlanarConfiguration", "PhotometricInterpretation"),
    *("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation", *_RESCALE, *_PIXELS),
    *(f"{hue}PaletteColorLookupTable{part}" for hue in ("Red", "Green", "Blue") for part in ("Descriptor", "Data")),
)
_SHARED, _EACH, _TRANSFORM = (
    "SharedFunctionalGroupsSequence",
    "PerFrameFunctionalGroupsSequence",
    "PixelValueTransformationSequence",
)
_IMAGES_A_FILE = 16
"""It is read whole, so it may be this many times as large as one image."""
_CODECS = {
    **dict.fromkeys((uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit), imagecodecs.jpeg8_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, imagecodecs.jpeg2k_decode),
}
"""For these, pydicom's own decoders are further packages, some under the GPL."""


class Dicom(MultiFrameReader):
    def __init__(self, file: IO[bytes], limits: ImageLimits) -> None:
        with _discreetly():
            _check_size(file, limits)
            file.seek(0)
            self._data = _anonymous(pydicom.dcmread(file, force=True, specific_tags=[*_KEPT, _SHARED, _EACH]))
            limits.check_pixels(self._data.Columns, self._data.Rows)
            limits.check_pages(len(self))
            self.file = io.BytesIO()
            self._data.save_as(self.file, enforce_file_format=False)

    def __len__(self) -> int:
        return max(1, int(self._data.get("NumberOfFrames") or 1))

    def picture(self, number: int) -> Raster:
        with _discreetly():
            data, values = self._data, self._stored(number)
            if data.PhotometricInterpretation == "PALETTE COLOR":
                values = pixels.apply_color_lut(values, data)
                return Raster(values, np.iinfo(values.dtype).max)
            white = 1 if values.dtype.kind == "f" else 2 ** min(16, data.BitsStored) - 1
            if values.ndim == 3:
                return Raster(values, white)
            slope, intercept = _rescale(data[_EACH][number][_TRANSFORM][0] if _EACH in data else data)
            if (slope, intercept) != (1, 0) or values.dtype.kind == "i":
                values = values * np.float32(slope) + np.float32(intercept)
                values = (
                    values.astype(np.int32) if slope.is_integer() and intercept.is_integer() and white > 1 else values
                )
            return Raster(
                (white - values if data.PhotometricInterpretation == "MONOCHROME1" else values)[..., None], white
            )

    def _stored(self, number: int) -> np.ndarray:
        data, syntax = self._data, self._data.file_meta.TransferSyntaxUID
        if syntax not in _CODECS:
            return pixels.pixel_array(data, index=number)
        shape = (data.Rows, data.Columns, *([3] if data.SamplesPerPixel == 3 else []))
        frame = encaps.get_frame(data.PixelData, number, number_of_frames=len(self))
        signed = "i" if data.PixelRepresentation and syntax in uid.JPEG2000TransferSyntaxes else "u"
        # Given its output, a codec refuses a frame that claims to be larger than the header says.
        values = _CODECS[syntax](frame, out=np.empty(shape, f"{signed}{1 if data.BitsStored <= 8 else 2}"))
        if data.PhotometricInterpretation.startswith("YBR_FULL") and syntax in uid.JPEGLSTransferSyntaxes:
            return pixels.convert_color_space(values, "YBR_FULL", "RGB")
        half = 2 ** (data.BitsStored - 1)
        return (values.astype(np.int32) + half) % (2 * half) - half if data.PixelRepresentation else values


def _anonymous(whole: Any) -> Any:
    if not any(keyword in whole for keyword in _PIXELS):
        raise InputError("this DICOM file holds no picture")
    data = pydicom.Dataset({whole[keyword].tag: whole[keyword] for keyword in _KEPT if keyword in whole})
    data.preamble, data.file_meta = bytes(128), pydicom.FileMetaDataset()
    usual = uid.ImplicitVRLittleEndian if whole.original_encoding[0] else uid.ExplicitVRLittleEndian
    syntax = whole.file_meta.get("TransferSyntaxUID", usual)
    data.file_meta.TransferSyntaxUID = usual if syntax == uid.DeflatedExplicitVRLittleEndian else syntax
    transforms = [
        group[_TRANSFORM][0] for key in (_SHARED, _EACH) for group in whole.get(key, []) if _TRANSFORM in group
    ]
    if len(transforms) == 1:
        data.update(_only_rescale(transforms[0]))
    elif transforms:
        data.PerFrameFunctionalGroupsSequence = groups = [pydicom.Dataset() for _ in transforms]
        for group, each in zip(groups, transforms, strict=True):
            group.PixelValueTransformationSequence = [_only_rescale(each)]
    return data


def _only_rescale(source: Any) -> Any:
    return pydicom.Dataset({source[keyword].tag: source[keyword] for keyword in _RESCALE if keyword in source})


def _rescale(source: Any) -> tuple[float, float]:
    return float(source.get("RescaleSlope") or 1), float(source.get("RescaleIntercept") or 0)


def _check_size(file: Any, limits: ImageLimits) -> None:
    most, size = _IMAGES_A_FILE * limits.max_bytes, file.seek(0, io.SEEK_END)
    file.seek(0)
    pydicom.filereader.read_preamble(file, force=True)
    meta = pydicom.filereader.read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        inflater, inflated = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while piece := file.read(2**14):
            limits.check_bytes(inflated := inflated + len(inflater.decompress(piece)))
    if size > most:
        raise LimitError(f"a DICOM file may have {_IMAGES_A_FILE} times the bytes of an image (OODFLOW_MAX_IMAGE_MB)")


@contextmanager
def _discreetly() -> Iterator[None]:
    log = logging.getLogger("pydicom")
    was_disabled, log.disabled = log.disabled, True
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        kind = type(error).__name__
        raise InputError(f"the DICOM file is truncated or damaged, or its compression is unknown ({kind})") from None
    finally:
        log.disabled = was_disabled
