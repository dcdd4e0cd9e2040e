"""Conditional flow matching on the straight path: the paper's equations 3 to 6, and its appendix C."""

import copy
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from oodflow import space_names
from oodflow.config import FitConfig
from oodflow.runtimes.training import Shuffled, Stage, Tally

SIGMA_MIN = 1e-4
_MOST_WARM_UP_STEPS = 5000


@dataclass(frozen=True)
class Hyperparameters:
    batch_size: int
    epochs: int
    learning_rate: float = 2e-4
    width: int = 128
    """The U-Net's first channels, or the skip network's units."""

    @classmethod
    def of(cls, space: str) -> Self:
        """The paper's own, for this kind of space."""
        kind = space_names.parse(space)[0]
        if kind == space_names.PIXELS:
            return cls(batch_size=256, epochs=150)
        if kind in (space_names.PIXEL_AE, space_names.PERCEPTUAL_AE):
            return cls(batch_size=128, epochs=100)
        return cls(batch_size=1024, epochs=300, learning_rate=5e-5, width=1610)

    def under(self, config: FitConfig) -> Self:
        """With Adam, a narrower network needs a rate as many times higher to learn as fast."""
        width = config.width or self.width
        rate = self.learning_rate * min(self.width / width, 10)
        return replace(self, epochs=config.epochs or self.epochs, learning_rate=rate, width=width)


def path(noise: Tensor, data: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
    """The point at `time` on the way from noise to data, and its velocity."""
    return (1 - (1 - SIGMA_MIN) * time) * noise + time * data, data - (1 - SIGMA_MIN) * noise


def loss(field: nn.Module, data: Tensor) -> Tensor:
    time = torch.rand(len(data), 1, device=data.device)
    points, velocity = path(torch.randn_like(data), data, time)
    return (field(time, points) - velocity).square().mean()


def train(field: nn.Module, data: Tensor, settings: Hyperparameters, stage: Stage) -> None:
    """Leave in `field` a moving average of the weights. The rate warms up over a tenth of the run, or 5,000 steps."""
    learner, shuffled = copy.deepcopy(field), Shuffled(len(data), settings.batch_size)
    optimiser = torch.optim.Adam(learner.parameters(), fused=True)
    most = settings.epochs * shuffled.steps_an_epoch
    warm_up = min(_MOST_WARM_UP_STEPS, most / 10)
    for step in stage.steps(most, Tally(), optimiser, learner, field, shuffled):
        optimiser.param_groups[0]["lr"] = settings.learning_rate * min(1, step / warm_up)
        optimiser.zero_grad()
        loss(learner, data[shuffled.rows(step)]).backward()
        nn.utils.clip_grad_norm_(learner.parameters(), 1.0)
        optimiser.step()
        decay = min(0.9999, step / (step + 9))
        get_ema_multi_avg_fn(decay)(list(field.parameters()), list(learner.parameters()), None)
