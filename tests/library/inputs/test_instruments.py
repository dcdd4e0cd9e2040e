"""TIFF, DICOM and more than 8 bits."""

import io
import sys
from functools import partial

import imagecodecs
import numpy as np
import pytest
import tifffile
from pydicom import Dataset, uid
from pydicom.pixels import convert_color_space

from oodflow import Detector, Store
from oodflow.errors import InputError
from oodflow.inputs.data import Data
from oodflow.inputs.decode import decode
from oodflow.inputs.items import Item
from oodflow.inputs.limits import ImageLimits
from oodflow.inputs.view import WHOLE, View
from oodflow.inputs.window import Levels, Window
from support.footage import PATIENT, dicom, tiff, video
from support.pictures import encoded, scenes, zipped

COLOUR = scenes(1, side=48)[0, :32]
GREY = COLOUR[..., 0]
DEEP, DEEP_COLOUR = GREY.astype(np.uint16) * 257, COLOUR.astype(np.uint16) * 257
GREY_FILES = {
    "white is zero": tiff(65535 - DEEP, photometric="miniswhite", byteorder=">"),
    "white is zero, float": tiff(1 - GREY / np.float32(255), photometric="miniswhite"),
    "white is zero, 8 bits": tiff(255 - GREY, photometric="miniswhite"),
    "signed": tiff(DEEP.astype(np.int32), byteorder=">", compression="zlib"),
    "double": tiff(GREY / 255, byteorder=">", compression="lzw"),
    "tiled BigTIFF": tiff(GREY, tile=(16, 16), bigtiff=True, byteorder=">"),
    "12 bits": tiff(np.rint(GREY * (4095 / 255)).astype(np.uint16), bitspersample=12),
    "turned": tiff(np.rot90(DEEP), extratags=[(274, "H", 1, 6, True)]),
    "pyramid": tiff(GREY, GREY[::2, ::2], GREY[::4, ::4]),
    "DICOM": dicom(GREY),
    "MONOCHROME1": dicom(65535 - DEEP, "MONOCHROME1"),
    "rescaled": dicom((DEEP.astype(int) - 32768).astype(np.int16), RescaleSlope=1, RescaleIntercept=32768),
    "RLE": dicom(DEEP, syntax=uid.RLELossless),
    "deflated": dicom(DEEP, syntax=uid.DeflatedExplicitVRLittleEndian),
    "JPEG-LS": dicom(DEEP, syntax=uid.JPEGLSLossless, encode=imagecodecs.jpegls_encode),
    "JPEG 2000": dicom(DEEP, syntax=uid.JPEG2000Lossless, encode=partial(imagecodecs.jpeg2k_encode, codecformat="j2k")),
    "lossless JPEG": dicom(
        DEEP, syntax=uid.JPEGLosslessSV1, encode=partial(imagecodecs.jpeg8_encode, lossless=True, bitspersample=16)
    ),
}
TABLE = Dataset()
TABLE.add_new("LUTDescriptor", "US", [256, 0, 16])
TABLE.add_new("LUTData", "OW", (257 * np.arange(255, -1, -1)).astype("<u2").tobytes())
TABLE.LUTExplanation = PATIENT
GREY_FILES["modality LUT"] = dicom(255 - GREY, ModalityLUTSequence=[TABLE])
GREY_FILES["modality LUT, implicit"] = dicom(255 - GREY, syntax=uid.ImplicitVRLittleEndian, ModalityLUTSequence=[TABLE])
COLOUR_FILES = {
    "planes": tiff(DEEP_COLOUR.transpose(2, 0, 1), planarconfig="separate"),
    "float RGB": tiff(COLOUR / np.float32(255)),
    "PNG": imagecodecs.png_encode(DEEP_COLOUR),
    "colour DICOM": dicom(COLOUR, "RGB"),
}


def read(images, view=WHOLE, **limits):
    """Each picture is also sent on as a file, as a job or a fit would, and must then be the same."""
    found = {}
    for item in Data(images, ImageLimits(**limits)):
        try:
            found[item.name] = decode(item.read(), view=view).overview
            assert np.array_equal(decode(item.file_bytes(), view=view).overview, found[item.name])
        except InputError as error:
            found[item.name] = str(error)
    return found


@pytest.mark.parametrize("kind", GREY_FILES | COLOUR_FILES)
def test_a_file_gives_its_twin(kind):
    (found,) = read((GREY_FILES | COLOUR_FILES)[kind]).values()
    assert np.array_equal(found, decode(GREY if kind in GREY_FILES else COLOUR).overview), found


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEG2000Lossless, partial(imagecodecs.jpeg2k_encode, codecformat="j2k", mct=False)),
        (uid.JPEG2000Lossless, partial(imagecodecs.jpeg2k_encode, codecformat="jp2", mct=False, colorspace=3)),
        (uid.JPEGLosslessSV1, partial(imagecodecs.jpeg8_encode, lossless=True)),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    ],
)
def test_compressed_ybr_has_the_colours_that_pydicom_gives(syntax, encode):
    stored = convert_color_space(COLOUR, "RGB", "YBR_FULL")
    (found,) = read(dicom(stored, "YBR_FULL", syntax, encode)).values()
    assert np.abs(found.astype(int) - convert_color_space(stored, "YBR_FULL", "RGB")).max() <= 1


def test_without_its_extra_a_dicom_file_says_what_to_install(monkeypatch):
    files = [dicom(GREY), encoded(GREY)]
    monkeypatch.setitem(sys.modules, "pydicom", None)
    monkeypatch.delitem(sys.modules, "oodflow.inputs.formats.dicoms", raising=False)
    error, picture = read(files).values()
    assert ("[dicom]" in error, picture.shape) == (True, COLOUR.shape)


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("colour", [False, True])
def test_videos_and_netpbm_files_give_the_counts_that_a_tiff_gives(bits, colour):
    counts = ((COLOUR if colour else GREY).astype(np.uint16) << (bits - 8)) + 3
    header = b"P%d\n# from a camera\n48 32\n%d\n"
    files = [
        video([counts], "matroska", "ffv1", pixels=f"{'gbrp' if colour else 'gray'}{bits}le"),
        header % (5 + colour, 2**bits - 1) + counts.astype(">u2").tobytes(),
        header % (2 + colour, 2**bits - 1) + " ".join(map(str, counts.flat)).encode(),
    ]
    view = View(window=Window(low=0, high=2**bits, white=65535))
    twin = read(tiff(counts), view)["#0"]
    assert np.ptp(twin) > 50
    assert all(np.array_equal(read(file, view)["#0"], twin) for file in files)
    assert "truncated" in read(files[1][:-9])["#0"]


def test_eight_bits_are_scaled_only_where_the_sensors_white_is_known():
    twelve_in_sixteen = View(window=Window.choose([Levels(0, 4095, 65535)] * 9, 9, None))
    for file in (encoded(GREY), tiff(GREY), video([COLOUR])):
        assert "has 8 bits, but the detector was fitted on 16-bit images" in read(file, twelve_in_sixteen)["#0"]
    twelve = View(window=Window.choose([Levels(0, 4095, 4095)] * 9, 9, None))
    counts = np.rint(GREY * (4095 / 255)).astype(np.uint16)
    assert np.array_equal(list(read([encoded(GREY), encoded(counts)], twelve).values()), [decode(GREY).overview] * 2)


@pytest.mark.parametrize("planes", [False, True])
def test_more_than_four_bands_are_counted(planes):
    bands = np.zeros((7, 8, 9) if planes else (8, 9, 7), np.uint8)
    file = tiff(bands, photometric="minisblack", planarconfig="separate" if planes else "contig")
    assert "7 bands" in read(file)["#0"]


def test_pages_are_images_and_a_thumbnail_is_not(tmp_path):
    pages = scenes(3)[..., 0]
    with tifffile.TiffWriter(stack := io.BytesIO()) as out:
        for index, page in enumerate([pages[0], pages[0, :9, :9], *pages[1:]]):
            out.write(page, subfiletype=int(index == 1), metadata=None)
    (path := tmp_path / "a.zip").write_bytes(
        zipped({"s.tif": stack.getvalue(), "IM1": dicom(pages), "1.tif": tiff(GREY)})
    )
    found = read(path)
    assert list(found) == [f"{path}/{name}#{n}" for name in ("s.tif", "IM1") for n in range(3)] + [f"{path}/1.tif"]
    assert np.array_equal([each[..., 0] for each in found.values()][:6], [*pages, *pages])
    assert "cut short" in list(read(tiff(*pages)[:-1300]).values())[-1]
    assert all("limit of 2 frames" in read(file, frames=2)["#0"] for file in (tiff(*pages), dicom(pages)))


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"imagej": True, "truncate": True}])
def test_a_stack_whose_headers_are_missing_gives_the_pages_that_it_has(options):
    tifffile.imwrite(stack := io.BytesIO(), pages := scenes(8)[..., 0], **options)
    assert np.array_equal([each[..., 0] for each in read(stack.getvalue()).values()], pages)
    found = list(read(stack.getvalue()[:5000]).values())
    assert np.array_equal([each[..., 0] for each in found[:4]], pages[:4])
    assert [("cut short" in each) for each in found[4:]] == [True] * 4


def test_nothing_of_a_dicom_header_is_passed_on():
    for file in (dicom(GREY), GREY_FILES["modality LUT"], dicom(scenes(2)[..., 0]), dicom(GREY)[:-99]):
        assert PATIENT.encode() in file
        for item in Data(file):
            passed_on = item.place[0].file.getvalue() if item.place else item.file_bytes()
            assert PATIENT.encode() not in passed_on
    assert "truncated" in read(file)["#0"]


def test_a_window_has_headroom_and_is_chosen_only_for_narrow_levels():
    assert Window.choose([Levels(100, 200, 65535)] * 9, 9, None) == Window(low=80, high=220, white=65535)
    assert Window.choose([Levels(100, 60000, 65535)] * 9, 9, None) is None
    assert Window.choose([Levels(100, 200, 65535)] * 4, 9, None) is None
    assert Window.choose([], 9, (50, 150)) == Window(low=50, high=150, white=255)


def test_every_form_of_the_same_levels_gets_the_same_window():
    view, counts = View(window=Window(low=1000, high=1255, white=65535)), COLOUR.astype(np.uint16) + 1000
    forms = [
        counts,
        counts / 65535,
        tiff(counts.astype(np.float32)),
        imagecodecs.png_encode(counts),
        dicom(counts, "RGB"),
    ]
    assert np.array_equal(list(read(forms, view).values()), [COLOUR] * 5)
    assert np.array_equal(read(counts + 9, view)["#0"], COLOUR + 9)
    assert read(np.full((9, 9), 100, np.uint8), View(window=Window(low=50, high=305, white=255)))["#0"].max() == 50
    assert read(np.zeros((9, 9), np.int16), View(window=Window(low=-100, high=155, white=None)))["#0"].max() == 100
    assert "has 8 bits" in read(encoded(GREY), View(window=Window(low=-1000, high=400, white=None)))["#0"]


def test_hot_spots_in_a_narrow_range_are_found_and_a_shift_shows(tmp_path):
    def thermal(count, seed):
        smooth = scenes(count, seed)[..., 0].astype(np.uint16)
        return 29_000 + 8 * smooth + np.random.default_rng(seed).integers(0, 8, smooth.shape, np.uint16)

    frames = (Item.holding("", encoded(frame)) for frame in thermal(320, 0))
    Store(tmp_path).save(Detector.fit(frames, spaces=["pixel-ae"], epochs=3), "heat")
    detector, normal, spotted = Store(tmp_path).load("heat"), thermal(40, 1), thermal(40, 2)
    spotted[:, 10:14, 10:14] += 700
    flagged = [np.mean([r.ood for r in detector.score(each, alpha=0.05)]) for each in (normal, spotted, normal + 1500)]
    assert flagged[0] <= 0.2 and min(flagged[1:]) >= 0.9, flagged
