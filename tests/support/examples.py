"""The synthetic photographs and videos that the guides work on."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from support.flanges import HEIGHT, WIDTH, flange
from support.footage import video
from support.pictures import noisy

_CAMERA = (320, 240)
_NIGHT_SECONDS = 5
RAG_SECONDS = (2, 3)


def write_examples(folder: Path, good: int = 110, unseen: int = 120, shrink: int = 1) -> None:
    """`unseen` is the number of good parts for the acceptance test. Each kind of defect gets a sixth as many."""
    seeds = iter(range(10_000))

    def write(name: str, count: int, change=lambda image, random: image) -> None:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for number in range(1, count + 1):
            seed = next(seeds)
            image = change(flange(seed), np.random.default_rng(seed))
            image.reduce(shrink).save(folder / f"{name}-{number}.jpg", quality=92)

    write("good/part", good)
    write("new/part", 4)
    write("new/scratched", 2, _scratched)
    write("new/stamped", 2, _stamped)
    write("stamped/part", 3, _stamped)
    write("blurred/part", 36, lambda image, _: image.filter(ImageFilter.GaussianBlur(6)))
    write("unseen/good/part", unseen)
    for kind, change in {"scratch": _scratched, "rust": _rusty}.items():
        write(f"known/{kind}/part", 5, change)
        write(f"unseen/defects/{kind}/part", unseen // 6, change)

    scene = flange(next(seeds)).resize(_CAMERA).reduce(shrink)
    (folder / "quiet.mp4").write_bytes(_filmed([scene] * good, seed=1))
    night = [
        _with_rag(scene) if RAG_SECONDS[0] <= n / 10 < RAG_SECONDS[1] else scene for n in range(10 * _NIGHT_SECONDS)
    ]
    (folder / "tonight.mp4").write_bytes(_filmed(night, seed=2))


def _on_the_face(random: np.random.Generator) -> np.ndarray:
    """A point on the flange's face, between two of its holes."""
    angle = 0.3 + np.pi / 6 + random.integers(6) * np.pi / 3 + random.uniform(-0.15, 0.15)
    return np.array([WIDTH, HEIGHT]) / 2 + random.uniform(205, 250) * np.array([np.cos(angle), np.sin(angle)])


def _scratched(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """A dark groove with a bright edge."""
    angle = random.uniform(0, np.pi)
    half = random.uniform(36, 46) * np.array([np.cos(angle), np.sin(angle)])
    middle = _on_the_face(random)
    points = np.array([middle - half, middle + random.normal(0, 3, 2), middle + half])
    pen = ImageDraw.Draw(image)
    pen.line(list((points + 2).flat), (225, 228, 235), 3, "curve")
    pen.line(list(points.flat), (55, 56, 60), 4, "curve")
    return image


def _rusty(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """A brown patch of many small spots."""
    spots = Image.new("L", image.size)
    for centre in _on_the_face(random) + random.normal(0, 11, (25, 2)):
        ImageDraw.Draw(spots).circle(tuple(centre), random.uniform(3, 8), 215)
    return Image.composite(Image.new("RGB", image.size, (125, 70, 35)), image, spots.filter(ImageFilter.BoxBlur(2)))


def _stamped(image: Image.Image, _: np.random.Generator) -> Image.Image:
    """An inspector's harmless blue dot."""
    ImageDraw.Draw(image).circle((WIDTH / 2 - 40, HEIGHT / 2 + 225), 16, (40, 70, 170))
    return image


def _with_rag(scene: Image.Image) -> Image.Image:
    corners = np.array([(0.62, 0.55), (0.8, 0.5), (0.87, 0.68), (0.76, 0.82), (0.64, 0.74)]) * scene.size
    scene = scene.copy()
    ImageDraw.Draw(scene).polygon(list(corners.flat), (150, 60, 45))
    return scene


def _filmed(scenes: list[Image.Image], seed: int) -> bytes:
    light = np.random.default_rng(seed).normal(1, 0.02, (len(scenes), 1, 1, 1))
    return video(noisy(np.stack(scenes) * light, 3, seed), g="1", crf="16")
