"""Drawing new features and images from a space's flow."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from oodflow.errors import InputError
from oodflow.flows.pcf.density import PcfDensity
from oodflow.spaces.base import Decodable, Space
from oodflow.stages import Stage

_WALK_STEPS = 11


def sample_features(space: Space, count: int, seed: int, stage: Stage) -> Tensor:
    noise = torch.randn(count, space.settings["features"], generator=torch.Generator().manual_seed(seed))
    return space.in_batches(lambda batch: (space.density.generate(batch),), noise.to(space.device), stage)[0]


def sample_images(spaces: list[Space], count: int, seed: int, stage: Stage) -> np.ndarray:
    """From the first space that has a decoder: uint8 N x H x W x 3."""
    space, decode = _first_decoder(spaces)
    return space.in_batches(decode, sample_features(space, count, seed, stage), stage)[0].numpy()


def contour_images(spaces: list[Space], count: int, stage: Stage) -> np.ndarray:
    """Walks along the `count` longest contours of that space's PCF: uint8 count x steps x H x W x 3."""
    space, decode = _first_decoder(spaces)
    if not isinstance(space.density, PcfDensity):
        raise InputError("only a principal component flow has contours: fit with --density pcf")
    if count > space.density.contour_count:
        raise InputError(f"this detector has {space.density.contour_count} contours, so it cannot show {count}")
    walks = space.density.walks(_WALK_STEPS)[:count]
    return space.in_batches(decode, walks.flatten(0, 1), stage)[0].unflatten(0, walks.shape[:2]).numpy()


def _first_decoder(spaces: list[Space]) -> tuple[Space, Callable[[Tensor], tuple[Tensor]]]:
    space = next((space for space in spaces if isinstance(space, Decodable)), None)
    if space is None:
        raise InputError(
            f"{' and '.join(space.name for space in spaces)} cannot turn features back into images: "
            "fit with --space pixel-ae, pixels or perceptual-ae"
        )
    return space, lambda features: (to_pixels(space.decode(features)),)


def to_pixels(images: Tensor) -> Tensor:
    return (255 * images.clamp(0, 1)).round().byte().expand(-1, 3, -1, -1).permute(0, 2, 3, 1).cpu()
