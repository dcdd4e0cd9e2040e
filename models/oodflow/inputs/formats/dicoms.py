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
_LUT = ("LUTDescriptor", "LUTData")
_KEPT = (
    *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "PlanarConfiguration", "PhotometricInterpretation"),
    *("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation", *_PIXELS),
    *(f"{hue}PaletteColorLookupTable{part}" for hue in ("Red", "Green", "Blue") for part in ("Descriptor", "Data")),
)
_MODALITY_LUT = "ModalityLUTSequence"
_SHARED = "SharedFunctionalGroupsSequence"
_EACH = "PerFrameFunctionalGroupsSequence"
_TRANSFORM = "PixelValueTransformationSequence"
_LOSSLESS_JPEG = (uid.JPEGLossless, uid.JPEGLosslessSV1)
_JP2_IN_YCBCR = b"colr\x01\0\0\0\0\0\x12"
_IMAGES_A_FILE = 16
"""It is read whole, so it may be this many times as large as one image."""
_CODECS = {
    **dict.fromkeys((*_LOSSLESS_JPEG, uid.JPEGExtended12Bit), imagecodecs.jpeg8_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, imagecodecs.jpeg2k_decode),
}
"""For these, pydicom's own decoders are further packages, some under the GPL."""


class Dicom(MultiFrameReader):
    def __init__(self, file: IO[bytes], limits: ImageLimits) -> None:
        with _discreetly():
            _check_size(file, limits)
            file.seek(0)
            tags = [*_KEPT, *_RESCALE, _MODALITY_LUT, _SHARED, _EACH]
            self._data = _anonymous(pydicom.dcmread(file, force=True, specific_tags=tags))
            limits.check_pixels(self._data.Columns, self._data.Rows)
            limits.check_pages(len(self))
            self.file = io.BytesIO()
            self._data.save_as(self.file, enforce_file_format=False)

    def __len__(self) -> int:
        return max(1, int(self._data.get("NumberOfFrames") or 1))

    def picture(self, number: int) -> Raster:
        with _discreetly():
            data = self._data
            values = self._stored(number)
            if data.PhotometricInterpretation == "PALETTE COLOR":
                values = pixels.apply_color_lut(values, data)
                return Raster(values, np.iinfo(values.dtype).max)
            white = 1 if values.dtype.kind == "f" else 2 ** min(16, data.BitsStored) - 1
            if values.ndim == 3:
                return Raster(values, white)
            transform = data[_EACH][number][_TRANSFORM][0] if _EACH in data else data
            if _MODALITY_LUT in transform:
                transform.file_meta = data.file_meta  # for the table's byte order
                values = pixels.apply_modality_lut(values, transform)
                white = 2 ** transform[_MODALITY_LUT][0].LUTDescriptor[2] - 1
            else:
                values = _rescaled(values, transform)
            if data.PhotometricInterpretation == "MONOCHROME1":
                values = white - values
            return Raster(values[..., None], white)

    def _stored(self, number: int) -> np.ndarray:
        """A frame's stored values, with colours as RGB."""
        data = self._data
        syntax = data.file_meta.TransferSyntaxUID
        if syntax not in _CODECS:
            return pixels.pixel_array(data, index=number)
        is_colour = data.SamplesPerPixel == 3
        shape = (data.Rows, data.Columns, *([3] if is_colour else []))
        frame = encaps.get_frame(data.PixelData, number, number_of_frames=len(self))
        signed = "i" if data.PixelRepresentation and syntax in uid.JPEG2000TransferSyntaxes else "u"
        # Given its output, a codec refuses a frame that claims to be larger than the header says.
        options: dict[str, Any] = {"out": np.empty(shape, f"{signed}{1 if data.BitsStored <= 8 else 2}")}
        if is_colour and syntax in _LOSSLESS_JPEG:
            options |= {"colorspace": "RGB", "outcolorspace": "RGB"}  # so the components come as they are stored
        values = _CODECS[syntax](frame, **options)
        if data.PhotometricInterpretation.startswith("YBR_FULL") and not _decoded_as_rgb(syntax, frame):
            return pixels.convert_color_space(values, "YBR_FULL", "RGB")
        half = 2 ** (data.BitsStored - 1)
        return (values.astype(np.int32) + half) % (2 * half) - half if data.PixelRepresentation else values


def _decoded_as_rgb(syntax: str, frame: bytes) -> bool:
    """Whether the codec converts YCbCr itself: that of lossy JPEG does, and so does a JP2 file that declares it."""
    return syntax == uid.JPEGExtended12Bit or _JP2_IN_YCBCR in frame[:256]


def _rescaled(values: np.ndarray, transform: Any) -> np.ndarray:
    slope = float(transform.get("RescaleSlope") or 1)
    intercept = float(transform.get("RescaleIntercept") or 0)
    if (slope, intercept) == (1, 0) and values.dtype.kind != "i":
        return values
    stays_whole = slope.is_integer() and intercept.is_integer() and values.dtype.kind != "f"
    values = values * np.float32(slope) + np.float32(intercept)
    return values.astype(np.int32) if stays_whole else values


def _anonymous(whole: Any) -> Any:
    """A data set with the pixels, and only the elements that are needed to read them."""
    if not any(keyword in whole for keyword in _PIXELS):
        raise InputError("this DICOM file holds no picture")
    data = _only(whole, _KEPT)
    data.preamble = bytes(128)
    data.file_meta = pydicom.FileMetaDataset()
    usual = uid.ImplicitVRLittleEndian if whole.original_encoding[0] else uid.ExplicitVRLittleEndian
    syntax = whole.file_meta.get("TransferSyntaxUID", usual)
    data.file_meta.TransferSyntaxUID = usual if syntax == uid.DeflatedExplicitVRLittleEndian else syntax
    transforms = [
        group[_TRANSFORM][0] for key in (_SHARED, _EACH) for group in whole.get(key, []) if _TRANSFORM in group
    ]
    if len(transforms) <= 1:
        data.update(_only_transform(transforms[0] if transforms else whole))
        return data
    data.PerFrameFunctionalGroupsSequence = [pydicom.Dataset() for _ in transforms]
    for group, transform in zip(data.PerFrameFunctionalGroupsSequence, transforms, strict=True):
        group.PixelValueTransformationSequence = [_only_transform(transform)]
    return data


def _only_transform(source: Any) -> Any:
    """The rescale, or the modality LUT without its free text."""
    transform = _only(source, _RESCALE)
    if source.get(_MODALITY_LUT):
        transform.ModalityLUTSequence = [_only(source[_MODALITY_LUT][0], _LUT)]
    return transform


def _only(source: Any, keywords: tuple[str, ...]) -> Any:
    return pydicom.Dataset({source[keyword].tag: source[keyword] for keyword in keywords if keyword in source})


def _check_size(file: Any, limits: ImageLimits) -> None:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    pydicom.filereader.read_preamble(file, force=True)
    meta = pydicom.filereader.read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        inflated = 0
        for piece in iter(lambda: file.read(2**14), b""):
            inflated += len(inflater.decompress(piece))
            limits.check_bytes(inflated)
    if size > _IMAGES_A_FILE * limits.max_bytes:
        raise LimitError(f"a DICOM file may have {_IMAGES_A_FILE} times the bytes of an image (OODFLOW_MAX_IMAGE_MB)")


@contextmanager
def _discreetly() -> Iterator[None]:
    """Silence pydicom's logs, warnings and error texts, which may quote the header."""
    log = logging.getLogger("pydicom")
    was_disabled = log.disabled
    log.disabled = True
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
