import io
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from oodflow.errors import InputError, LimitError
from oodflow.inputs import decode as decoder
from oodflow.inputs.limits import ImageLimits
from support.pictures import encoded, huge_png, scenes
from support.processes import program

COLOUR = scenes(1, side=48)[0, :40]
GREY = COLOUR[..., 0]


def decode(*arguments):
    return decoder.decode(*arguments).overview


def gap(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize(
    ("format", "options", "tolerance"),
    [
        ("PNG", {}, 0),
        ("BMP", {}, 0),
        ("PPM", {}, 0),
        ("TIFF", {"compression": "tiff_lzw"}, 0),
        ("WEBP", {"lossless": True}, 0),
        ("JPEG", {"quality": 95, "progressive": True}, 5),
        ("AVIF", {"quality": 95}, 5),
        ("GIF", {}, 8),
    ],
)
def test_each_format_gives_the_picture(format, options, tolerance):
    assert gap(decode(encoded(COLOUR, format, **options)), COLOUR) <= tolerance


@pytest.mark.parametrize(
    "file",
    [
        encoded(GREY.astype(np.uint16) * 257),
        encoded(GREY.astype(np.uint16) * 257, "PPM"),
        encoded((GREY.astype(np.uint16) * 257).astype(">u2"), "TIFF"),
        encoded(GREY.astype(np.float32) / 255, "TIFF"),
    ],
    ids=["png-16", "pgm-16", "big-endian-tiff-16", "float-tiff"],
)
def test_deep_grey_is_scaled_and_not_clipped(file):
    assert gap(decode(file), decode(GREY)) == 0


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("format", "side"), [("PNG", 48), ("TIFF", 48), ("JPEG", 48), ("JPEG", 1100)])
def test_exif_rotation_is_applied_once(format, side, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    file = encoded(np.asarray(Image.fromarray(COLOUR).resize((side + 13, side))), format, exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    assert gap(decode(file), decode(encoded(upright, "BMP"))) <= (0.7 if side > 256 else 0)


def test_heic(tmp_path):
    picture = scenes(1, side=128)[0]
    (tmp_path / "in.png").write_bytes(encoded(picture))
    subprocess.run([program("heif-enc"), "-q", "95", "-o", "out.heic", "in.png"], cwd=tmp_path, check=True)
    assert gap(decode((tmp_path / "out.heic").read_bytes()), picture) <= 5


def test_corrupt_exif_is_ignored():
    assert gap(decode(encoded(COLOUR, "WEBP", lossless=True, exif=b"Exif\0\0nonsense")), COLOUR) == 0


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "L"])
def test_transparency_lies_on_white(mode):
    options, image = {"transparency": 0} if mode in ("P", "L") else {}, Image.new(mode, (9, 9), 0)
    image.putpixel((0, 0), {"RGBA": (9, 9, 9, 255), "LA": (9, 255), "P": (9, 9, 9), "L": 9}[mode])
    assert (decode(encoded(image, **options))[1:] == 255).all()


@pytest.mark.parametrize("format", ["PNG", "TIFF", "BMP"])
def test_an_alpha_channel_of_zeros_is_unused(format):
    assert gap(decode(encoded(np.dstack([COLOUR, 0 * GREY]), format)), COLOUR) == 0


def test_a_palette_is_resized_as_colours():
    palette = Image.fromarray(scenes(1, side=300)[0]).quantize(16)
    assert gap(decode(encoded(palette)), decode(encoded(palette.convert("RGB")))) == 0


@pytest.mark.parametrize("format", ["TIFF", "JPEG"])
def test_cmyk(format):
    for options in ({}, {"icc_profile": b"nonsense"}):
        assert gap(decode(encoded(Image.fromarray(COLOUR).convert("CMYK"), format, **options)), COLOUR) < 4


@pytest.mark.parametrize("format", ["GIF", "PNG"])
def test_an_animation_gives_its_first_frame(format):
    file = encoded(GREY, format, save_all=True, append_images=[Image.fromarray(255 - GREY)])
    assert gap(decode(file), decode(GREY)) == 0


@pytest.mark.parametrize("array", [COLOUR.transpose(2, 0, 1), COLOUR / 255, COLOUR.astype(np.uint16) * 257])
def test_arrays_of_each_layout(array):
    assert gap(decode(array), COLOUR) == 0


def test_the_callers_image_is_left_alone():
    image = Image.open(io.BytesIO(encoded(scenes(1, side=600)[0], "JPEG")))
    assert decode(image).shape == (256, 256, 3)
    assert image.size == (600, 600)


@pytest.mark.parametrize(
    ("picture", "cause"),
    [
        (b"", "empty"),
        (b"just some text", "not an image"),
        (encoded(COLOUR, "EPS"), "not an image"),
        (encoded(COLOUR)[:-400], "truncated"),
        (encoded(COLOUR, "JPEG")[:-100], "truncated"),
        (COLOUR.astype(float), r"\[0, 1\]"),
        (np.full((8, 8), np.nan), r"\[0, 1\]"),
        (COLOUR.astype(np.int64), "white level"),
        (np.zeros((3, 8, 3), np.uint8), "cannot tell the channels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(picture, cause):
    with pytest.raises(InputError, match=cause):
        decode(picture)


def test_limits_are_checked_before_decoding():
    with pytest.raises(LimitError, match="128 megapixels"):
        decode(huge_png(20_000)[:200])
    with pytest.raises(LimitError, match="250,000 pixels a side"):
        decode(huge_png(20_000_000, 1))
    with pytest.raises(LimitError, match="1 MB"):
        decode(bytes(2**20 + 1), ImageLimits(megabytes=1))


@given(st.sampled_from(["PNG", "JPEG", "GIF", "BMP", "WEBP", "TIFF"]), st.integers(0, 200), st.binary(max_size=4))
@pytest.mark.filterwarnings("ignore")
def test_damage_gives_a_frame_or_an_input_error(format, position, garbage):
    file = encoded(COLOUR, format)
    try:
        frame = decode(file[:position] + garbage + file[position + len(garbage) :], ImageLimits(megapixels=1))
    except InputError:
        return
    assert (frame.dtype, frame.shape[2]) == (np.uint8, 3)
