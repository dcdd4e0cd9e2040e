"""Inside a child process: the detectors that it keeps loaded. They load in a thread, so that scoring goes on."""

import gc
import io
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import torch
from PIL import Image

from oodflow.detector import Detector
from oodflow.errors import OutOfMemoryError, UnavailableError
from oodflow.inputs.data import Data
from oodflow.scorer import Scorer
from oodflow.store import Store
from oodflow_worker.supervision.warm_up import most_loaded

_REFUSAL_SECONDS = 30
_MOST_REHEARSED = 4


@dataclass
class _Place:
    model: Future[Detector]
    rehearsed: bool = False


class ModelCache:
    """For one calling thread. Every detector is `name@version`. When it is full, the least recently used goes."""

    def __init__(self, store: Store, device: str) -> None:
        self._store, self._device = store, device
        self._places = OrderedDict[str, _Place]()
        self._refused: dict[str, tuple[float, str]] = {}
        self._loader = ThreadPoolExecutor(1)

    def holds(self, detector: str) -> bool:
        return detector in self._places and self._places[detector].model.done()

    def take(self, detector: str) -> Detector:
        return self._outcome(detector, self._place(detector, lambda: self._load(detector, staged=False)))

    def warm(self, detector: str, staged: bool) -> bool:
        """Begin to load it, and tell whether it is ready."""
        place = self._place(detector, lambda: _rehearsed(self._load(detector, staged)))
        if not place.model.done():
            return False
        model = self._outcome(detector, place)
        if not place.rehearsed:  # some kernels and buffers belong to the thread that scores
            place.rehearsed = True
            _rehearsed(model)
        return True

    def clear(self) -> None:
        self._places.clear()
        gc.unfreeze()
        gc.collect()
        torch.cuda.empty_cache()

    def _place(self, detector: str, load: Callable[[], Detector]) -> _Place:
        self._refused = {name: each for name, each in self._refused.items() if each[0] > time.monotonic()}
        if detector in self._refused:
            raise UnavailableError(self._refused[detector][1])
        if detector not in self._places:
            self._places[detector] = _Place(self._loader.submit(load))
        self._places.move_to_end(detector)
        return self._places[detector]

    def _outcome(self, detector: str, place: _Place) -> Detector:
        if error := place.model.exception():
            del self._places[detector]
            if isinstance(error, UnavailableError) and not isinstance(error, OutOfMemoryError):
                # Remembered, or every request for it would hold up the lane.
                self._refused[detector] = time.monotonic() + _REFUSAL_SECONDS, str(error)
            raise error
        while len(self._places) > most_loaded():
            self._places.popitem(last=False)[1].model.cancel()
        return place.model.result()

    def _load(self, detector: str, staged: bool) -> Detector:
        loaded = self._store.restore(
            self._store.open_staged(detector) if staged else self._store.open(detector), self._device
        )
        # A full collection over torch's objects would stall some request for a tenth of a second.
        gc.unfreeze()
        gc.collect()
        gc.freeze()
        return loaded


def _rehearsed(model: Detector) -> Detector:
    """Kernels are made on first use, for each shape and each way of sharing the threads."""
    view = model.ensemble.view
    Image.radial_gradient("L").convert("RGB").resize(view.usual_size).save(file := io.BytesIO(), "JPEG")
    made_up = torch.ones(view.usual_size[0]) if view.vectors else file.getvalue()
    for count in {1, min(torch.get_num_threads(), _MOST_REHEARSED)}:
        for _ in Scorer(model, explain=True).stream(Data([made_up] * count)):
            pass
    return model
