"""Write tests/releases/VERSION: what this version stores and offers, for every later one to open and keep."""

import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
from PIL import Image

from oodflow import Detector, Store

TESTS = Path(__file__).parents[1] / "tests"
sys.path.append(str(TESTS))
from support.pictures import encoded, noisy, scenes  # noqa: E402
from support.processes import Cluster  # noqa: E402
from support.surface import public_surface  # noqa: E402


def few_scenes(count: int, side: int = 32) -> np.ndarray:
    """Three scenes in varying light. They are so far from Gaussian that every flow moves."""
    random = np.random.default_rng(0)
    return noisy(scenes(3, side=side)[random.integers(3, size=count)] * random.uniform(0.4, 1, (count, 1, 1, 1)), 8)


def fit(store: Store) -> None:
    tiny = few_scenes(800, side=8)[..., 0]
    store.save(Detector.fit(few_scenes(400), epochs=4), "default")
    store.save(Detector.fit(tiny, spaces=["pixels"], density="pcf"), "pcf")
    store.save(Detector.fit(tiny[:60], spaces=["pixels"], recipe="paper", epochs=5, width=8), "paper")


def images() -> dict[str, bytes]:
    first, second, third = few_scenes(3)
    large = Image.fromarray(third).resize((800, 600))
    return {
        "normal.png": encoded(first),
        "noisy.png": encoded(noisy(second, 30)),
        "large.jpg": encoded(large, "JPEG"),
        "broken.png": encoded(first)[:200],
    }


def main() -> None:
    (kept := TESTS / "releases" / version("oodflow") / "images").mkdir(parents=True)
    for name, data in images().items():
        (kept / name).write_bytes(data)
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), show_logs=False) as cluster:
        fit(Store(cluster.store))
        server = cluster.service("rq")
        for detector in ("default", "pcf", "paper"):
            server.results(server.submit(images(), detector).json()["id"])
        cluster.first_worker.kill()
        server.submit(images(), "pcf").raise_for_status()  # stays queued, as across an upgrade
        surface = public_surface(server.http.get("/openapi.json").json())
        (kept.parent / "surface.txt").write_text("\n".join(surface) + "\n")
        shutil.copytree(cluster.store, kept.parent / "store")


if __name__ == "__main__":
    main()
