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
from support.pictures import encoded, noisy, plates, scenes, scratched  # noqa: E402
from support.processes import Cluster  # noqa: E402
from support.surface import public_surface, shown_by_the_manual  # noqa: E402

FLAW = (150, 30, 12, 12)


def few_scenes(count: int, side: int = 32) -> np.ndarray:
    """Three scenes in varying light. They are so far from Gaussian that every flow moves."""
    random = np.random.default_rng(0)
    return noisy(scenes(3, side=side)[random.integers(3, size=count)] * random.uniform(0.4, 1, (count, 1, 1, 1)), 8)


def fit(store: Store) -> None:
    tiny, parts = few_scenes(800, side=8)[..., 0], plates(24)
    (mask := np.full(parts.shape[1:3], 255, np.uint8))[112:] = 0
    default = Detector.fit(parts[:20], roi=(64, 0, 128, 128), mask=encoded(mask), resolution=128, pictures=False)
    store.save(default.teach(fine=scratched(parts[20], (90, 70, 9, 9)), defect=scratched(parts[21], FLAW)), "default")
    store.save(Detector.fit(tiny, spaces=["pixels"], density="pcf"), "pcf")
    store.save(Detector.fit(tiny[:60], spaces=["pixels"], recipe="paper", epochs=5, width=8), "paper")
    store.save(Detector.fit(parts[:12], spaces=["resnet18"], precision="int8", resolution=128), "int8")


def images() -> dict[str, bytes]:
    first, second, third = plates(3, seed=1)
    large = Image.fromarray(third).resize((900, 600))
    return {
        "normal.png": encoded(first),
        "scratched.png": encoded(scratched(second, FLAW)),
        "large.jpg": encoded(large, "JPEG"),
        "broken.png": encoded(first)[:200],
    }


def stack() -> bytes:
    """Twice the picture of normal.png."""
    page = Image.fromarray(plates(3, seed=1)[0])
    return encoded(page, "TIFF", save_all=True, append_images=[page], compression="tiff_deflate")


def main() -> None:
    (kept := TESTS / "releases" / version("oodflow") / "images").mkdir(parents=True)
    for name, data in images().items():
        (kept / name).write_bytes(data)
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), show_logs=False) as cluster:
        fit(Store(cluster.store))
        server = cluster.service("rq")
        for detector in ("default", "pcf", "paper", "int8"):
            server.results(server.submit(images(), detector).json()["id"])
        cluster.first_worker.kill()
        # These stay queued, as across an upgrade. A stack makes a job of format 2.
        server.submit(images(), "pcf").raise_for_status()
        server.submit({"stack.tif": stack()}, "pcf").raise_for_status()
        Store(cluster.store).load("pcf").export(kept.parent / "pcf.oodflow")
        surface = shown_by_the_manual(public_surface(server.http.get("/openapi.json").json()))
        (kept.parent / "surface.txt").write_text("\n".join(surface) + "\n")
        shutil.copytree(cluster.store, kept.parent / "store")


if __name__ == "__main__":
    main()
