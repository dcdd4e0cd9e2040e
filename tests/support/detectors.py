"""The detectors that many tests share. Each is fitted once, by whichever test process needs it first."""

import hashlib
from pathlib import Path

from filelock import FileLock

import oodflow
from oodflow import Detector, Store
from support.pictures import plates, scenes

_RECIPES = {
    "scenes": lambda: Detector.fit(scenes(320), spaces=["pixel-ae"], epochs=4, pictures=True, device="cpu"),
    "plates": lambda: Detector.fit(plates(60), preset="fast", resolution=192, epochs=2, pictures=True, device="cpu"),
}
_LIBRARY = Path(oodflow.__file__).parent
_SOURCES = [
    *(f"{folder}/**/*.py" for folder in ("encoders", "fitting", "flows", "runtimes", "scoring", "signals", "storage")),
    "config.py",
    "detector.py",
    "explain/reference_thumbnails.py",
    "inputs/frames.py",
    "inputs/view.py",
    "recipes.py",
]
"""The code that decides what a fit learns and how it is stored."""


def shared_detector(name, cache):
    """Load the detector `name` from the folder `cache`, after fitting it if it is not there."""
    folder = cache / _fingerprint()
    folder.mkdir(parents=True, exist_ok=True)
    store = Store(folder)
    with FileLock(folder / f"{name}.lock"):
        if name not in store.names():
            store.save(_RECIPES[name](), name)
    detector = store.load(name, device="cpu")
    # As `Detector.fit` gives it: in no store.
    detector.name = None
    detector.version = None
    return detector


def _fingerprint():
    """A hash of the recipes and of the code that fits, so that a change to either fits the detectors again."""
    files = [Path(__file__), *sorted(file for pattern in _SOURCES for file in _LIBRARY.glob(pattern))]
    digest = hashlib.sha256(scenes(1).tobytes() + plates(1).tobytes())
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]
