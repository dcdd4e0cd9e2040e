"""One space by itself, an encoder and its flow: for sampling, and for the paper's measurements."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from oodflow.encoders.base import Decodable, Encoder, Inputs
from oodflow.errors import InputError
from oodflow.flows.density import Density
from oodflow.inputs.frames import Frame
from oodflow.runtimes.training import Stage, Tensors
from oodflow.scoring.executor import Executor

_WALK_STEPS = 11


@dataclass(frozen=True)
class Space:
    name: str
    encoder: Encoder
    density: Density
    executor: Executor

    def embeddings(self, frames: list[Frame], stage: Stage) -> Tensor:
        """N x width."""
        return self._of_frames(lambda inputs: self.encoder(inputs).embedding, frames, stage)

    def log_likelihoods(self, frames: list[Frame], stage: Stage) -> np.ndarray:
        found = self._of_frames(lambda inputs: self.density.log_density(self.encoder(inputs).embedding), frames, stage)
        return found.cpu().numpy()

    def sample_embeddings(self, count: int, seed: int, stage: Stage) -> Tensor:
        noise = torch.randn(count, self.encoder.config.width, generator=torch.Generator().manual_seed(seed))
        return self._of_rows(self.density.generate, noise.to(self.executor.device), stage)

    def decode(self, embeddings: Tensor, stage: Stage) -> Tensor:
        """uint8 N x H x W x 3."""
        encoder = self.encoder
        assert isinstance(encoder, Decodable)
        return self._of_rows(lambda rows: to_pixels(encoder.decode(rows)), embeddings, stage)

    def _of_rows(self, work: Callable[[Tensor], Tensor], rows: Tensor, stage: Stage) -> Tensor:
        executor = self.executor
        return stage.batches(lambda batch: {"made": work(batch)}, rows, executor.batch_size, executor.device)["made"]

    def _of_frames(self, work: Callable[[Inputs], Tensor], frames: list[Frame], stage: Stage) -> Tensor:
        def of_batch(batch: list[Frame]) -> Tensors:
            return in_order(self.executor.map(lambda inputs, _: {"made": work(inputs)}, batch, self.encoder.inputs))

        return stage.batches(of_batch, frames, self.executor.batch_size, self.executor.device)["made"]


def in_order(batches: list[tuple[list[int], Tensors]]) -> Tensors:
    """What `Executor.map` made of each batch, joined in the order of the frames."""
    order = np.argsort([row for rows, _ in batches for row in rows]).tolist()
    return {name: torch.cat([tensors[name] for _, tensors in batches])[order] for name in batches[0][1]}


def sample_images(spaces: list[Space], count: int, seed: int, stage: Stage) -> np.ndarray:
    """From the first space that has a decoder: uint8 N x H x W x 3."""
    space = _first_decodable(spaces)
    return space.decode(space.sample_embeddings(count, seed, stage), stage).numpy()


def contour_images(spaces: list[Space], count: int, stage: Stage) -> np.ndarray:
    """Walks along the `count` longest contours of that space's flow: uint8 count x steps x H x W x 3."""
    space = _first_decodable(spaces)
    walks = space.density.walks(count, _WALK_STEPS)
    return space.decode(walks.flatten(0, 1), stage).unflatten(0, walks.shape[:2]).numpy()


def to_pixels(images: Tensor) -> Tensor:
    return (255 * images.clamp(0, 1)).round().byte().expand(-1, 3, -1, -1).permute(0, 2, 3, 1).cpu()


def _first_decodable(spaces: list[Space]) -> Space:
    for space in spaces:
        if isinstance(space.encoder, Decodable):
            return space
    raise InputError(
        f"{' and '.join(space.name for space in spaces)} cannot turn features back into images: "
        "fit with --space pixel-ae, pixels or perceptual-ae"
    )
