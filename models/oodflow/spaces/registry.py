"""From a space's name to its class."""

from collections.abc import Callable

import torch

from oodflow.spaces import names
from oodflow.spaces.base import Settings, Space
from oodflow.spaces.pixel_ae import PixelAeSpace
from oodflow.spaces.pretrained import PretrainedSpace

_BUILT_IN: dict[str, Callable[[str, torch.device, Settings | None], Space]] = {
    names.PIXEL_AE: PixelAeSpace,
    names.DINOV2: PretrainedSpace,
}


def open_space(name: str, device: torch.device, stored: Settings | None = None) -> Space:
    """A space ready to fit or, given its stored settings, ready to take its weights."""
    return _BUILT_IN.get(name, PretrainedSpace)(name, device, stored)
