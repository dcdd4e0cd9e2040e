"""The synthetic photographs and videos that the guides work on."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from support.flanges import HEIGHT, WIDTH, flange
from support.footage import video
from support.pictures import noisy

_CAMERA = (320, 240)
_NIGHT_SECONDS, RAG_SECONDS = 5, (2, 3)


def write_examples(folder: Path, good: int = 110, shrink: int = 1) -> None:
    seeds = iter(range(10_000))

    def write(name: str, count: int, change=lambda image: image, scratched: bool = False) -> None:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for number in range(1, count + 1):
            change(flange(next(seeds), scratched)).reduce(shrink).save(folder / f"{name}-{number}.jpg", quality=92)

    write("good/part", good)
    write("new/part", 4)
    write("new/scratched", 2, scratched=True)
    write("new/stamped", 2, _stamped)
    write("stamped/part", 3, _stamped)
    write("blurred/part", 36, lambda image: image.filter(ImageFilter.GaussianBlur(6)))

    scene = flange(next(seeds)).resize(_CAMERA).reduce(shrink)
    (folder / "quiet.mp4").write_bytes(_filmed([scene] * good, seed=1))
    night = [
        _with_rag(scene) if RAG_SECONDS[0] <= n / 10 < RAG_SECONDS[1] else scene for n in range(10 * _NIGHT_SECONDS)
    ]
    (folder / "tonight.mp4").write_bytes(_filmed(night, seed=2))


def _stamped(image: Image.Image) -> Image.Image:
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
