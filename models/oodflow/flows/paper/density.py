"""A density of feature vectors by the paper's recipe."""

import math
import time

import torch
from torch import Tensor

from oodflow.flows.density import Density
from oodflow.flows.ode import odeint
from oodflow.flows.paper import hutchinson, straight_path
from oodflow.flows.paper.networks import new_field
from oodflow.flows.paper.straight_path import Hyperparameters
from oodflow.runtimes.training import Stage

_MOST_STEPS = 128
_GRID_POINTS = 8
_MOST_ROWS = 32
_USUAL_EVALUATIONS = 100
_CPU_WORK = 5e9
"""Weights times pixels that a CPU takes through the whole ODE in a few seconds."""


class PaperDensity(Density):
    """Features are centred and divided by one number. The probe and the solver's grid are stored with the weights."""

    needs_gradients = True
    scale: Tensor
    probe: Tensor
    grid: Tensor
    steps: Tensor

    def __init__(self, shape: list[int], hyperparameters: Hyperparameters) -> None:
        super().__init__(math.prod(shape))
        self.hyperparameters = hyperparameters
        self._shape = shape
        self.field = new_field(shape, hyperparameters.width)
        self._work = sum(parameter.numel() for parameter in self.field.parameters()) * math.prod(shape[1:])
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("probe", 2.0 * torch.randint(2, (math.prod(shape),)) - 1)
        self.register_buffer("grid", torch.zeros(_MOST_STEPS + 1))
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))

    @property
    def evaluations(self) -> int:
        return 4 * int(self.steps)

    @property
    def batch_size(self) -> int:
        """Small enough that a worker reports progress before it is taken for hung."""
        return _MOST_ROWS if self.scale.is_cuda else max(1, min(_MOST_ROWS, int(_CPU_WORK / self._work)))

    def fit(self, training: Tensor, validation: Tensor, stage: Stage, least_deviation: float = 0.0) -> None:
        self.whitening.fit(training, validation, least_deviation)
        self.scale.copy_(training.var(0).mean().sqrt().clamp(min=1e-6))
        straight_path.train(self.field, self._standard(training), self.hyperparameters, stage)
        grid = hutchinson.choose_grid(self.field, self._standard(validation[:_GRID_POINTS]), self.probe)
        grid = grid[torch.linspace(0, len(grid) - 1, min(len(grid), len(self.grid))).round().long()]
        self.grid[: len(grid)] = grid
        self.steps.fill_(len(grid) - 1)

    def log_density(self, features: Tensor) -> Tensor:
        batches, grid = self._standard(features).split(self.batch_size), self.grid[: self.steps + 1]
        standard = torch.cat([hutchinson.log_likelihood(self.field, batch, self.probe, grid) for batch in batches])
        return standard - features.shape[1] * self.scale.double().log()

    @torch.no_grad()
    def generate(self, noise: Tensor) -> Tensor:
        grid = self.grid[: self.steps + 1].flip(0)
        return odeint(self.field, noise, grid, method="rk4")[-1] * self.scale + self.whitening.mean

    def forecast_seconds(self, training_images: int, held_out_images: int) -> float:
        """From the time of one training step, with a field of its own."""
        device = self.scale.device
        rows = self.hyperparameters.batch_size if device.type == "cuda" or len(self._shape) == 1 else 8
        field = new_field(self._shape, self.hyperparameters.width).to(device)
        data = torch.randn(rows, math.prod(self._shape), device=device)
        for _ in range(2):  # the first step also pays for setting up
            started = time.perf_counter()
            loss = straight_path.loss(field, data)
            loss.backward()
            loss.item()  # waits for a GPU
        steps = (training_images * self.hyperparameters.epochs + held_out_images * _USUAL_EVALUATIONS) / rows
        return steps * (time.perf_counter() - started)

    def _standard(self, features: Tensor) -> Tensor:
        return (features - self.whitening.mean) / self.scale
