"""Videos, TIFF stacks and DICOM files for tests, made on the spot."""

import io
from fractions import Fraction

import av
import numpy as np
import pydicom
import tifffile
from pydicom import uid
from scipy.ndimage import gaussian_filter

from support.pictures import noisy, scenes

PATIENT = "Doe^Jane"


def video(
    frames, container="mp4", codec="libx264", times=None, rotation=0, muxing=None, pixels=None, prepare=None, **options
):
    """Ten frames a second unless `times` are given, with a key frame in every ten.

    `pixels` is FFmpeg's name for the format of 16-bit frames, and `prepare` may change the stream.
    """
    with av.open(file := io.BytesIO(), "w", container, options=muxing or {}) as output:
        stream = output.add_stream(codec, 10, {"crf": "10", "g": "10", "b": "2M", "threads": "1"} | options)
        stream.height, stream.width = frames[0].shape[:2]
        deep = (pixels or "gray16le") if frames[0].dtype == np.uint16 else None
        stream.pix_fmt = deep or ("bgr0" if codec == "ffv1" else "yuv420p")
        if prepare:
            prepare(stream)
        if times is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, values in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(values), deep or "rgb24")
            frame.pts = number if times is None else round(1000 * times[number])
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue()


def counting(count):
    """Each frame's level tells its number."""
    return [np.full((32, 48, 3), 20 + 5 * number, np.uint8) for number in range(count)]


def camera(count, seed=1):
    """One ordinary scene, with fresh grain in every frame."""
    smooth = scenes(1, seed=5)[0].astype(float)
    return noisy(np.repeat(gaussian_filter(smooth, (1.5, 1.5, 0))[None], count, 0), 4, seed)


def tiff(*pages, bigtiff=False, byteorder="<", **options):
    with tifffile.TiffWriter(file := io.BytesIO(), bigtiff=bigtiff, byteorder=byteorder) as out:
        for page in pages:
            out.write(page, metadata=None, **({"photometric": "minisblack" if page.ndim == 2 else "rgb"} | options))
    return file.getvalue()


def dicom(values, photometric="MONOCHROME2", syntax=None, encode=None, **tags):
    data = pydicom.Dataset()
    data.PatientName, data.SOPClassUID, data.SOPInstanceUID = PATIENT, uid.SecondaryCaptureImageStorage, "1.2.3"
    data.set_pixel_data(values, photometric, 8 * values.itemsize)
    data.update(tags)
    if encode:
        data.PixelData = pydicom.encaps.encapsulate([bytes(encode(values))])
    if syntax == uid.RLELossless:
        data.compress(syntax)
    elif syntax:
        data.file_meta.TransferSyntaxUID = syntax
    data.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()
