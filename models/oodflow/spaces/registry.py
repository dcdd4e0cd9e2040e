"""From a space's name to its class."""

from collections.abc import Callable

import torch

from oodflow.spaces import names
from oodflow.spaces.base import Settings, Space
from oodflow.spaces.efficientnet import EfficientNetSpace
from oodflow.spaces.perceptual_ae import PerceptualAeSpace
from oodflow.spaces.pixel_ae import PixelAeSpace
from oodflow.spaces.pixels import PixelSpace
from oodflow.spaces.pretrained import PretrainedSpace

_KINDS: dict[str, Callable[[str, torch.device, Settings | None], Space]] = {
    names.PIXEL_AE: PixelAeSpace,
    names.DINOV2: PretrainedSpace,
    names.HUB: PretrainedSpace,
    names.PIXELS: PixelSpace,
    names.EFFICIENTNET: EfficientNetSpace,
    names.PERCEPTUAL_AE: PerceptualAeSpace,
}


def open_space(name: str, device: torch.device, stored: Settings | None = None) -> Space:
    """A space ready to fit or, given its stored settings, ready to take its weights."""
    return _KINDS[names.parse(name)[0]](name, device, stored)
