"""The detectors that a child keeps loaded. They load in a thread, so that scoring goes on."""

import gc
import io
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from PIL import Image

from oodflow.detector import Detector
from oodflow.errors import OutOfMemoryError, UnavailableError
from oodflow.inputs.data import Data
from oodflow.inputs.limits import MEGABYTE
from oodflow.runtimes import resource_limits
from oodflow.runtimes.devices import choose_device
from oodflow.scorer import Scorer
from oodflow.store import Opened, Store
from oodflow_worker.child.footprint import Footprint, footprint, total_bytes

_SHARE_OF_MEMORY = 0.25
"""A worker has two children, and each also needs room to score or fit."""
_REFUSAL_SECONDS = 30
_LARGEST_WARM_UP_BATCH = 4


@dataclass
class _Cached:
    model: Future[Detector]
    warm: bool = False
    footprint: Footprint = field(default_factory=dict)


class _Refusal(NamedTuple):
    until: float
    cause: str


class ModelCache:
    """For one calling thread. Past its budget of memory, the least recently used detector goes.

    A version is known by `Opened.key`, which has a hash of its content, since
    a restored store can give one number to two versions.
    """

    def __init__(self, store: Store, device: str, megabytes: float | None) -> None:
        self._store = store
        self._device = device
        self._megabytes = megabytes
        self._cached = OrderedDict[str, _Cached]()
        self._refusals: dict[str, _Refusal] = {}
        self._loader = ThreadPoolExecutor(1)

    def loaded(self, key: str) -> Detector | None:
        """The detector with this key, if it is ready. This does not look at the store."""
        cached = self._cached.get(key)
        if not (cached and cached.footprint):
            return None
        self._cached.move_to_end(key)
        return cached.model.result()

    def take(self, opened: Opened) -> Detector:
        """The detector, loaded now if need be."""
        return self._finish_loading(opened, self._begin_loading(opened, lambda: self._load(opened)))

    def warm_up(self, opened: Opened) -> bool:
        """Begin to load it, and tell whether it is ready."""
        cached = self._begin_loading(opened, lambda: _warmed_up(self._load(opened)))
        if not cached.model.done():
            return False
        model = self._finish_loading(opened, cached)
        if not cached.warm:  # some kernels and buffers belong to the thread that scores
            cached.warm = True
            _warmed_up(model)
        return True

    @property
    def is_full(self) -> bool:
        """Whether one more detector of the average size would push another out."""
        return self._used_bytes() * (1 + 1 / max(1, len(self._cached))) > self._budget_bytes()

    def clear(self) -> None:
        self._cached.clear()
        _collect_garbage()
        torch.cuda.empty_cache()

    def _begin_loading(self, opened: Opened, load: Callable[[], Detector]) -> _Cached:
        key = opened.key
        self._refusals = {other: each for other, each in self._refusals.items() if each.until > time.monotonic()}
        if opened.key in self._refusals:
            raise UnavailableError(self._refusals[opened.key].cause)
        if key not in self._cached:
            self._cached[key] = _Cached(self._loader.submit(load))
        self._cached.move_to_end(key)
        return self._cached[key]

    def _finish_loading(self, opened: Opened, cached: _Cached) -> Detector:
        error = cached.model.exception()
        if error:
            del self._cached[opened.key]
            if isinstance(error, UnavailableError) and not isinstance(error, OutOfMemoryError):
                # Remembered, or every request for it would hold up the lane.
                self._refusals[opened.key] = _Refusal(time.monotonic() + _REFUSAL_SECONDS, str(error))
            raise error
        if not cached.footprint:
            self._measure_and_evict()
        return cached.model.result()

    def _measure_and_evict(self) -> None:
        for each in self._cached.values():
            if not each.footprint and each.model.done() and not each.model.exception():
                each.footprint = footprint(each.model.result())
        count = len(self._cached)
        while len(self._cached) > 1 and self._used_bytes() > self._budget_bytes():
            self._cached.popitem(last=False)[1].model.cancel()
        if len(self._cached) < count:
            _collect_garbage()

    def _used_bytes(self) -> float:
        return total_bytes([each.footprint for each in self._cached.values()])

    def _budget_bytes(self) -> float:
        if self._megabytes:
            return self._megabytes * MEGABYTE
        memory = resource_limits.memory_bytes()
        device = choose_device(self._device)
        if device.type == "cuda":
            memory = min(memory, torch.cuda.get_device_properties(device).total_memory)
        return _SHARE_OF_MEMORY * memory

    def _load(self, opened: Opened) -> Detector:
        loaded = self._store.restore(opened, self._device)
        _collect_garbage()
        return loaded


def _collect_garbage() -> None:
    """What survives is frozen, since a full collection over torch's objects would stall some request for 0.1 s."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def _warmed_up(model: Detector) -> Detector:
    """Kernels are made on first use, for each shape and each way of sharing the threads."""
    view = model.manifest.view
    if view.vectors:
        example: object = torch.ones(view.usual_size[0])
    else:
        file = io.BytesIO()
        Image.radial_gradient("L").convert("RGB").resize(view.usual_size).save(file, "JPEG")
        example = file.getvalue()
    for count in {1, min(torch.get_num_threads(), _LARGEST_WARM_UP_BATCH)}:
        for _ in Scorer(model, explain=True).stream(Data([example] * count)):
            pass
    return model
