"""Drawing new features and images from a space's flow."""

import numpy as np
import torch
from torch import Tensor

from oodflow.errors import InputError
from oodflow.spaces.base import Decodable, Space
from oodflow.stages import Stage


def sample_features(space: Space, count: int, seed: int, stage: Stage) -> Tensor:
    noise = torch.randn(count, space.settings["features"], generator=torch.Generator().manual_seed(seed))
    return space.in_batches(lambda batch: (space.density.generate(batch),), noise.to(space.device), stage)[0]


def sample_images(spaces: list[Space], count: int, seed: int, stage: Stage) -> np.ndarray:
    """From the first space that has a decoder: uint8 N x H x W x 3."""
    space = next((space for space in spaces if isinstance(space, Decodable)), None)
    if space is None:
        raise InputError(
            f"{' and '.join(space.name for space in spaces)} cannot turn features back into images: "
            "fit with --space pixel-ae, pixels or perceptual-ae"
        )
    features = sample_features(space, count, seed, stage)
    return space.in_batches(lambda batch: (to_pixels(space.decode(batch)),), features, stage)[0].numpy()


def to_pixels(images: Tensor) -> Tensor:
    return (255 * images.clamp(0, 1)).round().byte().expand(-1, 3, -1, -1).permute(0, 2, 3, 1).cpu()
