"""How an image as a whole differs from the normal ones, as one vector."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from oodflow.scoring.feedback import Feedback

_LEAST_SHARE = 0.05


class Departures(nn.Module):
    """`Feedback.departures`, joined, for a batch on its device. The feedback is what is stored, and not this."""

    mean: Tensor
    scale: Tensor

    def __init__(self, feedback: Feedback) -> None:
        super().__init__()
        self._keys = feedback.image_keys
        means, scales = zip(*feedback.usual.values(), strict=True)
        self.register_buffer("mean", torch.tensor(np.concatenate(means)), persistent=False)
        self.register_buffer("scale", torch.tensor(np.concatenate(scales)), persistent=False)

    def forward(self, descriptors: Mapping[str, Tensor]) -> Tensor:
        """N x D, in float64."""
        return (torch.cat([descriptors[key].double() for key in self._keys], 1) - self.mean) / self.scale


def telling_share(departures: np.ndarray) -> np.ndarray:
    """N x 1: the share of each departure that is more than a normal image's."""
    squares = np.square(departures).sum(1, keepdims=True)
    return np.asarray(1 - 1 / squares.clip(min=1)).clip(min=_LEAST_SHARE)
