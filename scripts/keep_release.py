"""Write tests/releases/VERSION: what this version stores and offers, for every later one to open and keep."""

import argparse
import json
import shutil
import sqlite3
import sys
import tempfile
import tomllib
from contextlib import chdir, closing
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from oodflow import Detector, Store
from oodflow_service.history.location import FILE_NAME as HISTORY

TESTS = Path(__file__).parents[1] / "tests"
sys.path.append(str(TESTS))
from support.pictures import encoded, folder_of, noisy, plates, scenes, scratched  # noqa: E402
from support.processes import Cluster, Server  # noqa: E402
from support.surface import public_surface, shown_by_the_manual  # noqa: E402

VERSION = tomllib.loads((TESTS.parent / "pyproject.toml").read_text())["project"]["version"]
FLAW = (150, 30, 12, 12)


def few_scenes(count: int, side: int = 32) -> np.ndarray:
    """Three scenes in varying light. They are so far from Gaussian that every flow moves."""
    random = np.random.default_rng(0)
    return noisy(scenes(3, side=side)[random.integers(3, size=count)] * random.uniform(0.4, 1, (count, 1, 1, 1)), 8)


def taught_detector(folder: Path) -> Detector:
    """The default detector with a region and a mask, taught a fine image and two kinds of defect."""
    parts = plates(17)
    mask = np.full(parts.shape[1:3], 255, np.uint8)
    mask[112:] = 0
    fitted = Detector.fit(parts[:10], roi=(64, 0, 128, 128), mask=encoded(mask), resolution=128)
    folder_of(folder / "spot", [scratched(part, FLAW) for part in parts[11:14]])
    folder_of(folder / "line", [scratched(part, (80, 90, 60, 3)) for part in parts[14:]])
    return fitted.teach(fine=scratched(parts[10], (90, 70, 9, 9)), defect=folder)


def fit(store: Store, folder: Path) -> None:
    tiny = few_scenes(800, side=8)[..., 0]
    with chdir(folder):  # a lesson stores the names of its files
        store.save(taught_detector(Path("defects")), "default")
    store.save(Detector.fit(tiny, spaces=["pixels"], density="pcf"), "pcf")
    store.save(Detector.fit(tiny[:60], spaces=["pixels"], recipe="paper", epochs=5, width=8), "paper")
    store.save(Detector.fit(plates(12), spaces=["resnet18"], precision="int8", resolution=128), "int8")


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


def record_history(server: Server) -> dict[str, Any]:
    """Score the images live, and review one. Gives what the history's routes then answer."""
    files = [("files", file) for file in images().items()]
    query = {"source": "door", "timeout": 100}
    server.http.post("/v1/detectors/default/score", files=files, params=query).raise_for_status()
    (defect,) = server.http.get("/v1/results", params={"filename": "scratched.png"}).json()["results"]
    server.http.put(f"/v1/results/{defect['id']}/answer", json={"answer": "defect", "kind": "spot"}).raise_for_status()
    return {table: server.http.get(f"/v1/{table}").json()[table] for table in ("results", "changes")}


def copy_store(store: Path, target: Path) -> None:
    """SQLite's own backup joins the history and its write-ahead log into one file."""
    shutil.copytree(store, target, ignore=shutil.ignore_patterns(f"{HISTORY}*"))
    with closing(sqlite3.connect(store / HISTORY)) as live, closing(sqlite3.connect(target / HISTORY)) as copy:
        live.backup(copy)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=TESTS / "releases" / VERSION, help="a folder that is not there")
    release = parser.parse_args().output
    (release / "images").mkdir(parents=True)
    for name, data in images().items():
        (release / "images" / name).write_bytes(data)
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), show_logs=False) as cluster:
        fit(Store(cluster.store), Path(folder))
        server = cluster.service("rq")
        for detector in ("default", "pcf", "paper", "int8"):
            server.results(server.submit(images(), detector).json()["id"])
        (release / "history.json").write_text(json.dumps(record_history(server), indent=1) + "\n")
        cluster.first_worker.kill()
        # These stay queued, as across an upgrade. A stack is stored otherwise than single images.
        server.submit(images(), "pcf").raise_for_status()
        server.submit({"stack.tif": stack()}, "pcf").raise_for_status()
        Store(cluster.store).load("pcf").export(release / "pcf.oodflow")
        surface = shown_by_the_manual(public_surface(server.http.get("/openapi.json").json()))
        (release / "surface.txt").write_text("\n".join(surface) + "\n")
        copy_store(cluster.store, release / "store")


if __name__ == "__main__":
    main()
