"""The pixel autoencoder: five convolutions and a dense layer each way, trained on squared error."""

import copy
import math

import torch
from torch import Tensor, nn

from oodflow.config import FitConfig
from oodflow.runtimes.linear import Linear
from oodflow.runtimes.training import Shuffled, Stage, Tally

SIDE = 32
_NARROW, _WIDE = 32, 64
_BATCH, _BRIEF_BATCH = 64, 16
_LEARNING_RATE = 1e-3
_RATE_CUTS = 2


class Autoencoder(nn.Module):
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
        codes = self.encode(images)
        return codes, self.decode(codes)

    def encode(self, images: Tensor) -> Tensor:
        return self.encoder(_channels_last(2 * (images - self.mean)))

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder(_channels_last(self.expand(codes))) / 2 + self.mean


def train(
    model: Autoencoder, training: Tensor, validation: Tensor, config: FitConfig, stage: Stage, most_steps: int | None
) -> None:
    """Cut the learning rate when the validation error stalls, and keep the best weights."""
    schedule = config.settings.autoencoder
    model.mean.copy_(training.mean(0))
    shuffled = Shuffled(len(training), _BRIEF_BATCH if most_steps and not config.epochs else _BATCH)
    epoch = shuffled.steps_an_epoch
    most = epoch * schedule.most_epochs
    if schedule.most_images_shown:
        most = min(most, schedule.most_images_shown // _BATCH)
    most = epoch * config.epochs if config.epochs else most_steps or most
    interval = epoch
    if schedule.steps_a_check:
        interval = min(max(epoch, schedule.steps_a_check[0]), schedule.steps_a_check[1])
    learner = copy.deepcopy(model)
    tally = Tally(best=math.inf)
    optimiser = torch.optim.Adam(learner.parameters(), _LEARNING_RATE, fused=True)
    for step in stage.steps(most, tally, optimiser, learner, model, shuffled):
        images = training[shuffled.rows(step)]
        # The rate also falls over the last fifth, so that a run which meets its cap ends settled.
        share = min(0.3 ** min(tally.cuts, _RATE_CUTS), 5 * (1 - (step - 1) / most))
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * share
        optimiser.zero_grad()
        (learner(images)[1] - images).square().mean().backward()
        optimiser.step()
        if step % interval and step < most:
            continue
        error = _error(learner, validation)
        tally.stale = 0 if error < tally.best * (1 - schedule.least_gain) else tally.stale + 1
        if error < tally.best:
            tally.best = error
            model.load_state_dict(learner.state_dict())
        if tally.stale > schedule.patience:
            tally.stale = 0
            tally.cuts += 1
            tally.stopped = tally.cuts > _RATE_CUTS and schedule.stops_early


@torch.no_grad()
def _error(model: Autoencoder, images: Tensor) -> float:
    return sum(float((model(batch)[1] - batch).square().sum()) for batch in images.split(256))


def _then_gelu(*layers: nn.Module) -> list[nn.Module]:
    return [module for layer in layers for module in (layer, nn.GELU())]


def _channels_last(images: Tensor) -> Tensor:
    return images.contiguous(memory_format=torch.channels_last)
