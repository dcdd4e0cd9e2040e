"""The pixel autoencoder: five convolutions and a dense layer each way, trained on squared error."""

import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from oodflow.linear import Linear

SIDE = 32
_NARROW, _WIDE = 32, 64
_BATCH = 64
_LEARNING_RATE = 1e-3
_MOST_IMAGES_SHOWN = 300_000
_MOST_EPOCHS = 200
_STEPS_A_CHECK = (20, 200)
_LEAST_GAIN = 0.01
_PATIENCE = 2
_RATE_CUTS = 2


class Autoencoder(nn.Module):
    """The dense layer matters: a fully convolutional code keeps the image's layout, and its likelihoods mislead."""

    mean: Tensor

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        grid = SIDE // 8
        self.register_buffer("mean", torch.zeros(channels, SIDE, SIDE))
        self.encoder = nn.Sequential(
            *_then_gelu(
                nn.Conv2d(channels, _NARROW, 3, 2, 1),
                nn.Conv2d(_NARROW, _NARROW, 3, 1, 1),
                nn.Conv2d(_NARROW, _WIDE, 3, 2, 1),
                nn.Conv2d(_WIDE, _WIDE, 3, 1, 1),
                nn.Conv2d(_WIDE, _WIDE, 3, 2, 1),
            ),
            nn.Flatten(),
            Linear(_WIDE * grid**2, width),
        )
        self.expand = nn.Sequential(Linear(width, _WIDE * grid**2), nn.GELU(), nn.Unflatten(1, (_WIDE, grid, grid)))
        self.decoder = nn.Sequential(
            *_then_gelu(
                nn.ConvTranspose2d(_WIDE, _WIDE, 3, 2, 1, 1),
                nn.Conv2d(_WIDE, _WIDE, 3, 1, 1),
                nn.ConvTranspose2d(_WIDE, _NARROW, 3, 2, 1, 1),
                nn.Conv2d(_NARROW, _NARROW, 3, 1, 1),
            ),
            nn.ConvTranspose2d(_NARROW, channels, 3, 2, 1, 1),
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """N x C x 32 x 32 in [0, 1] to the codes, N x width, and the reconstructions."""
        codes = self.encoder(_channels_last(2 * (images - self.mean)))
        return codes, self.decoder(_channels_last(self.expand(codes))) / 2 + self.mean


def train(
    model: Autoencoder, training: Tensor, validation: Tensor, epochs: int | None, report: Callable[[int, int], None]
) -> None:
    """Cut the learning rate when the validation error stalls, stop when cuts no longer help, and keep the best."""
    model.mean.copy_(training.mean(0))
    steps_an_epoch = math.ceil(len(training) / _BATCH)
    most_steps = steps_an_epoch * epochs if epochs else min(steps_an_epoch * _MOST_EPOCHS, _MOST_IMAGES_SHOWN // _BATCH)
    interval = min(max(steps_an_epoch, _STEPS_A_CHECK[0]), _STEPS_A_CHECK[1])
    optimiser = torch.optim.Adam(model.parameters(), _LEARNING_RATE, fused=True)
    best, best_weights, stale, cuts = math.inf, None, 0, 0
    batches: list[Tensor] = []
    for step in range(1, most_steps + 1):
        batches = batches or list(torch.randperm(len(training)).tensor_split(steps_an_epoch))
        images = training[batches.pop()]
        # The rate also falls over the last fifth, so that a run which meets its cap ends settled.
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(0.3**cuts, 5 * (1 - (step - 1) / most_steps))
        optimiser.zero_grad()
        (model(images)[1] - images).square().mean().backward()
        optimiser.step()
        report(step, most_steps)
        if step % interval and step < most_steps:
            continue
        error = _error(model, validation)
        stale = 0 if error < best * (1 - _LEAST_GAIN) else stale + 1
        if error < best:
            best, best_weights = error, copy.deepcopy(model.state_dict())
        if stale > _PATIENCE:
            stale, cuts = 0, cuts + 1
            if cuts > _RATE_CUTS:
                break
    if best_weights is not None:
        model.load_state_dict(best_weights)


@torch.no_grad()
def _error(model: Autoencoder, images: Tensor) -> float:
    return sum(float((model(batch)[1] - batch).square().sum()) for batch in images.split(256))


def _then_gelu(*layers: nn.Module) -> list[nn.Module]:
    return [module for layer in layers for module in (layer, nn.GELU())]


def _channels_last(images: Tensor) -> Tensor:
    return images.contiguous(memory_format=torch.channels_last)
