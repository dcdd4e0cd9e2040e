"""Images for tests, made on the spot."""

import io
import struct
import zipfile
import zlib

import numpy as np
from PIL import Image

from oodflow.store import PACKAGED

NORMAL = (PACKAGED / "samples" / "normal-sneaker.png").read_bytes()
STRANGE = (PACKAGED / "samples" / "strange-digit.png").read_bytes()
CRASHING = NORMAL + b"CRASH"
HANGING = NORMAL + b"HANG"
SLOW = NORMAL + b"SLOW"
GREEDY = NORMAL + b"GREEDY"


def scenes(count, seed=0, side=32):
    """Smooth colour fields with fine grain: N x side x side x 3."""
    random = np.random.default_rng(seed)
    coarse = random.integers(40, 215, (count, 3, 3, 3), dtype=np.uint8)
    smooth = np.stack([Image.fromarray(each).resize((side, side), Image.Resampling.BICUBIC) for each in coarse])
    return noisy(smooth, 4, seed)


def plates(count, seed=0):
    """A striped part under a fixed camera, each with a shade and blotches of its own: N x 128 x 192 x 3."""
    random = np.random.default_rng(seed)
    blotches = random.normal(0, 8, (count, 6, 9)).astype(np.float32)
    shades = np.stack([Image.fromarray(each).resize((192, 128), Image.Resampling.BICUBIC) for each in blotches])
    stripes = 20 * np.sin(np.arange(192) / 2 + random.uniform(0, 2 * np.pi, (count, 1, 1)))
    return noisy((random.uniform(130, 150, (count, 1, 1)) + shades + stripes)[..., None] * [1, 0.95, 0.85], 3, seed)


def scratched(image, box):
    x, y, width, height = box
    image = image.copy()
    image[y : y + height, x : x + width] //= 3
    return image


def touches(first, second):
    return all(first[i] < second[i] + second[i + 2] and second[i] < first[i] + first[i + 2] for i in (0, 1))


def noisy(images, sigma, seed=0):
    return (
        (images + np.random.default_rng(seed).normal(0, sigma, np.shape(images))).round().clip(0, 255).astype("uint8")
    )


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, format, **options)
    return buffer.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def folder_of(path, images):
    path.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images):
        (path / f"{index:05}.png").write_bytes(encoded(image))
    return path


def huge_png(side, height=None, colour=False):
    """A whole, valid, black picture, written without ever being in memory."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    packer = zlib.compressobj(1)
    row = bytes(1 + (4 * side if colour else -(-side // 8)))
    height = height or side
    pixels = b"".join(packer.compress(row) for _ in range(height)) + packer.flush()
    header = struct.pack(">IIBBBBB", side, height, *((8, 6) if colour else (1, 0)), 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def zip_bomb(gigabytes):
    """Every entry of the directory points at the same 64 MB of zeros."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("0.png", bytes(2**26))
        archive.filelist *= 16 * gigabytes
    return buffer.getvalue()


def same_result(first, second):
    """Equal to within the promised 0.01 plus 0.01%."""
    if "error" in first or "error" in second:
        return first.get("error") == second.get("error")
    pairs = [(first["score"], second["score"])]
    pairs += [
        (each["log_likelihood"], second["spaces"][space]["log_likelihood"]) for space, each in first["spaces"].items()
    ]
    # Rounding may carry a score past one calibration score of a hundred, and then the p-value goes the other way.
    score_gap, p_gap = (first[field] - second[field] for field in ("score", "p_value"))
    same_p_value = p_gap == 0 or (p_gap * score_gap < 0 and abs(p_gap) <= 0.01)
    return first["ood"] == second["ood"] and same_p_value and all(abs(a - b) <= 0.01 + 1e-4 * abs(a) for a, b in pairs)


def assert_same_results(found, expected):
    assert len(found) == len(expected)
    assert [(a, b) for a, b in zip(found, expected, strict=True) if not same_result(a, b)] == []


def box(left, top, width, height, shape=(128, 192)):
    """A mask, by default of a plate's size."""
    mask = np.zeros(shape, np.uint8)
    mask[top : top + height, left : left + width] = 255
    return mask
