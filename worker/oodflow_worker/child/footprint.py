"""Estimating the memory that loaded detectors take, without knowing how a detector is built."""

import gc
from types import FunctionType, ModuleType

import numpy as np
import torch

Footprint = dict[tuple[str, int], int]
"""Bytes by device and address, so that what two detectors share is counted once."""

_OVERHEAD = 1.5
"""Runtimes keep packed copies of some weights, which no Python object shows."""
_LEAST_BYTES = 4 * 2**20


def footprint(detector: object) -> Footprint:
    """Find every tensor, array and file that a detector refers to."""
    blocks = {("objects", id(detector)): _LEAST_BYTES}
    seen = {id(detector)}
    unvisited = [detector]
    while unvisited:
        found = unvisited.pop()
        if isinstance(found, torch.Tensor):
            is_plain = found.layout == torch.strided
            address = found.untyped_storage().data_ptr() if is_plain else id(found)
            size = found.untyped_storage().nbytes() if is_plain else found.numel() * found.element_size()
            blocks[str(found.device), address] = size
        elif isinstance(found, np.ndarray):
            blocks["cpu", found.ctypes.data] = found.nbytes
        elif isinstance(found, bytes):
            blocks["objects", id(found)] = len(found)
        elif not isinstance(found, type | ModuleType | FunctionType):  # these lead to the whole program
            referents = [each for each in gc.get_referents(found) if id(each) not in seen]
            seen.update(map(id, referents))
            unvisited += referents
    return blocks


def total_bytes(footprints: list[Footprint]) -> float:
    blocks = {address: size for each in footprints for address, size in each.items()}
    return _OVERHEAD * sum(blocks.values())
