"""What the encoders with a frozen network share."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from oodflow.encoders.base import Encoder, Work, to_tensor
from oodflow.encoders.features import Features
from oodflow.runtimes.network import Runtime

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class PretrainedEncoder(Encoder):
    runtime: Runtime

    def use(self, network: nn.Module, mean: Sequence[float], deviation: Sequence[float]) -> None:
        self.runtime = Runtime(network, self.device)
        self._mean, self._deviation = (
            torch.tensor(each, device=self.device).view(-1, 1, 1) for each in (mean, deviation)
        )

    def inputs(self, pixels: np.ndarray) -> Tensor:
        """uint8 N x H x W x 3 as the network takes it."""
        return (to_tensor(pixels, self.device) - self._mean) / self._deviation

    def share(self, work: Work, rows: list[int]) -> list[Features]:
        return self.runtime.share(work, rows)


def unit(features: Tensor) -> Tensor:
    return functional.normalize(features, dim=-1)


def joined_layers(layers: Sequence[Tensor]) -> Tensor:
    """Unit vectors in which each layer has an equal say, however large its activations."""
    return torch.cat([unit(layer) for layer in layers], -1) / len(layers) ** 0.5
