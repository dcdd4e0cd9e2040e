"""A fitted detector: images in, results out."""

import os
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import safetensors.torch
from torch import nn

from oodflow.devices import choose_device
from oodflow.errors import InputError
from oodflow.fitting import pipeline, probes
from oodflow.images.data import Data, Images
from oodflow.plan import DensityName, Plan, Precision, Recipe
from oodflow.progress import Progress, silent
from oodflow.results import Result
from oodflow.scorer import Scored, Scorer
from oodflow.spaces.base import Space
from oodflow.spaces.names import check_spaces
from oodflow.spaces.readings import read_spaces, values_of
from oodflow.spaces.registry import open_space
from oodflow.spaces.sampling import sample_images
from oodflow.stages import Stage, Stages
from oodflow.storage.files import Files
from oodflow.storage.record import Record


class Detector:
    """Get one from `Detector.fit` or `Store.load`.

    Wherever images are taken, they may be a path (to an image, folder, archive or array file), a file's bytes, a PIL
    image, an array or tensor, or an iterable of any of these.
    """

    def __init__(self, spaces: list[Space], record: Record) -> None:
        self._spaces = spaces
        self._record = record
        self.name: str | None = None
        self.version: int | None = None

    @classmethod
    def fit(
        cls,
        images: Images,
        *,
        spaces: Sequence[str] | None = None,
        recipe: Recipe = "fast",
        density: DensityName = "cfm",
        precision: Precision = "float32",
        epochs: int | None = None,
        width: int | None = None,
        seed: int = 0,
        device: str = "auto",
        progress: Progress = silent,
        checkpoints: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Learn what is normal from at least 50 unlabelled images.

        `epochs` caps the autoencoder's training. Under the paper recipe it is the flow's length too, and `width` that
        of the flow's network. A reduced `precision` speeds up the pretrained spaces, now and whenever they score.
        Given a folder for `checkpoints`, the same call resumes a fit that was interrupted.
        """
        plan = Plan(recipe, epochs, width, density, precision)
        files = Files(os.fspath(checkpoints)) if checkpoints else None
        names, chosen = check_spaces(spaces, plan), choose_device(device)
        return cls(*pipeline.fit(Data.of(images), names, plan, _check_seed(seed), chosen, progress, files))

    def calibrate(self, images: Images, *, seed: int = 0, progress: Progress = silent) -> Self:
        """A detector with the same models, and reference statistics from these normal images."""
        record = pipeline.calibrate(self._spaces, self._record, Data.of(images), _check_seed(seed), progress)
        return type(self)(self._spaces, record)

    def score(self, images: Images, *, alpha: float | None = None, explain: bool = False) -> list[Result]:
        """One result for each image, in order. An unreadable image gets a result with `error` set."""
        return [scored.result for scored in self._scored(images, alpha, explain)]

    def sample(self, count: int, *, seed: int = 0, progress: Progress = silent) -> np.ndarray:
        """New images from the flow of the first space that has a decoder: uint8, count x H x W x 3."""
        if count < 1:
            raise InputError(f"the count must be at least 1, not {count}")
        return sample_images(self._spaces, count, _check_seed(seed), Stage("sampling", progress))

    @property
    def spaces(self) -> list[str]:
        return self._record.manifest.space_names

    @property
    def precision(self) -> Precision:
        return self._record.manifest.precision

    @property
    def alpha(self) -> float:
        """The default false-alarm rate: 0.01, or the smallest that the calibration set allows."""
        return self._record.manifest.alpha()

    @property
    def false_alarm_interval(self) -> tuple[float, float]:
        """Where this detector's true false-alarm rate at `alpha` lies, with 95% probability."""
        return self._record.manifest.false_alarm_interval

    def _space(self, name: str | None) -> Space:
        """The first, unless one is named."""
        if name is not None and name not in self.spaces:
            raise InputError(f"this detector has no space {name!r}; it has {', '.join(self.spaces)}")
        return self._spaces[self.spaces.index(name) if name else 0]

    def _scored(
        self, images: Images, alpha: float | None = None, explain: bool = False, progress: Progress = silent
    ) -> Iterator[Scored]:
        scorer = Scorer(self._spaces, self._record, self._record.manifest.alpha(alpha), explain, progress)
        return scorer.stream(Data.of(images))

    def _weights(self) -> bytes:
        state = nn.ModuleList(self._spaces).state_dict()
        return safetensors.torch.save({key: tensor.cpu().contiguous() for key, tensor in state.items()})

    @classmethod
    def _restore(cls, record: Record, weights: bytes, device: str) -> Self:
        chosen, manifest = choose_device(device), record.manifest
        spaces = [open_space(space.name, chosen, space.settings) for space in manifest.spaces]
        nn.ModuleList(spaces).load_state_dict(safetensors.torch.load(weights))
        found = values_of(spaces, read_spaces(spaces, probes.frames(), Stages(), "probes"))
        probes.verify(manifest, found)
        return cls(spaces, record)


def _check_seed(seed: int) -> int:
    if not 0 <= seed < 2**32:
        raise InputError(f"the seed must be from 0 to {2**32 - 1}, not {seed}")
    return seed
