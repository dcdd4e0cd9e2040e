"""Drawing new features and images from a space's flow."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from oodflow.encoders.base import Decodable
from oodflow.errors import InputError
from oodflow.flows.pcf.density import PcfDensity
from oodflow.inputs.view import WHOLE
from oodflow.runtimes.training import Stage
from oodflow.spaces.space import Space

_WALK_STEPS = 11


def sample_features(space: Space, count: int, seed: int, stage: Stage) -> Tensor:
    noise = torch.randn(count, space.settings["features"], generator=torch.Generator().manual_seed(seed))
    return _in_batches(space, space.density.generate, noise.to(space.device), stage)


def sample_images(spaces: list[Space], count: int, seed: int, stage: Stage) -> np.ndarray:
    """From the first space that has a decoder: uint8 N x H x W x 3."""
    space, decode = _first_decoder(spaces)
    return _in_batches(space, decode, sample_features(space, count, seed, stage), stage).numpy()


def contour_images(spaces: list[Space], count: int, stage: Stage) -> np.ndarray:
    """Walks along the `count` longest contours of that space's PCF: uint8 count x steps x H x W x 3."""
    space, decode = _first_decoder(spaces)
    if not isinstance(space.density, PcfDensity):
        raise InputError("only a principal component flow has contours: fit with --density pcf")
    if count > space.density.contour_count:
        raise InputError(f"this detector has {space.density.contour_count} contours, so it cannot show {count}")
    walks = space.density.walks(_WALK_STEPS)[:count]
    return _in_batches(space, decode, walks.flatten(0, 1), stage).unflatten(0, walks.shape[:2]).numpy()


def to_pixels(images: Tensor) -> Tensor:
    return (255 * images.clamp(0, 1)).round().byte().expand(-1, 3, -1, -1).permute(0, 2, 3, 1).cpu()


def _in_batches(space: Space, work: Callable[[Tensor], Tensor], rows: Tensor, stage: Stage) -> Tensor:
    return stage.batches(lambda batch: {"made": work(batch)}, rows, space.rows_a_batch(WHOLE), space.device)["made"]


def _first_decoder(spaces: list[Space]) -> tuple[Space, Callable[[Tensor], Tensor]]:
    for space in spaces:
        if isinstance(encoder := space.encoder, Decodable):
            return space, lambda features: to_pixels(encoder.decode(features))
    raise InputError(
        f"{' and '.join(space.name for space in spaces)} cannot turn features back into images: "
        "fit with --space pixel-ae, pixels or perceptual-ae"
    )
