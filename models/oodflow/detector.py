"""A fitted detector: images in, results out."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import safetensors.torch
import torch
from torch import nn

from oodflow.devices import choose_device
from oodflow.errors import InputError
from oodflow.fitting import pipeline, probes
from oodflow.flows.pcf.density import PcfDensity
from oodflow.images.batches import Batch, decoded
from oodflow.images.data import Data, Images
from oodflow.images.decode import Frame
from oodflow.plan import DensityName, Plan, Precision, Recipe
from oodflow.progress import Progress, silent
from oodflow.results import Heatmap, Result, SpaceResult
from oodflow.scoring import reasons
from oodflow.scoring.signals import LIKELIHOOD, PATCHES, Values, key_of
from oodflow.spaces.base import Reading, Space
from oodflow.spaces.names import check_spaces
from oodflow.spaces.readings import read_spaces, values_of
from oodflow.spaces.registry import open_space
from oodflow.spaces.sampling import sample_images
from oodflow.stages import Stage, Stages
from oodflow.storage.files import Files
from oodflow.storage.record import Record


class Scored(NamedTuple):
    """A result and what lies behind it: the frame with its raw signals and measurements, or the error."""

    result: Result
    source: Frame | InputError
    values: dict[str, float]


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
        """Stream results, holding one batch of frames at a time, or two on a GPU."""
        alpha, size = self._record.manifest.alpha(alpha), min(space.rows_a_batch for space in self._spaces)
        # On a CPU the model already takes every core, and decoding beside it would stall its threads.
        read_ahead = self._spaces[0].device.type == "cuda"
        for batch in decoded(Data.of(images), size, torch.get_num_threads(), read_ahead, progress):
            yield from self._score_batch(batch, alpha, explain, progress)

    def _score_batch(self, batch: Batch, alpha: float, explain: bool, progress: Progress) -> Iterator[Scored]:
        readable = [(name, frame) for name, frame in batch if not isinstance(frame, InputError)]
        scored = self._score_frames(readable, alpha, explain, progress)
        for name, frame in batch:
            failed = isinstance(frame, InputError)
            yield Scored(Result(filename=name, error=str(frame)), frame, {}) if failed else next(scored)

    def _score_frames(
        self, named: list[tuple[str, Frame]], alpha: float, explain: bool, progress: Progress
    ) -> Iterator[Scored]:
        reference = self._record.reference
        readings = read_spaces(self._spaces, [frame for _, frame in named], Stages(progress), "score")
        values = values_of(self._spaces, readings)
        scores = reference.scores(values)
        p_values, spaces = reference.p_values(scores).tolist(), self._space_results(values)
        ranks = self._local_ranks(readings[0]) if explain else None
        for row, (name, frame) in enumerate(named):
            own = {key: float(column[row]) for key, column in values.items()}
            result = Result(
                filename=name,
                ood=p_values[row] <= alpha,
                p_value=p_values[row],
                score=scores[row],
                spaces={space: results[row] for space, results in spaces.items()},
                reasons=reasons.explain(reference, own) if explain else None,
                heatmap=self._heatmap(readings, row) if explain else None,
                local_rank=ranks[row] if ranks else None,
            )
            yield Scored(result, frame, own)

    def _space_results(self, values: Values) -> dict[str, list[SpaceResult]]:
        results = {}
        for space in self.spaces:
            key = key_of(space, LIKELIHOOD)
            normal, found = self._record.manifest.signals[key], values[key]
            results[space] = [
                SpaceResult(log_likelihood=likelihood, percentile=percentile, z_score=z_score)
                for likelihood, percentile, z_score in zip(
                    found, normal.percentile(found), normal.z_score(found), strict=True
                )
            ]
        return results

    def _heatmap(self, readings: list[Reading], row: int) -> Heatmap | None:
        each = zip(self._spaces, readings, self._record.manifest.spaces, strict=True)
        for space, reading, record in sorted(each, key=lambda entry: entry[0].heat_signal != PATCHES):
            if space.heat_signal and reading.heat is not None:
                scaled = reading.heat[row].double() / record.heat_scale
                return Heatmap(signal=key_of(space.name, space.heat_signal), values=scaled.round(decimals=2).tolist())
        return None

    def _local_ranks(self, reading: Reading) -> list[int] | None:
        density = self._spaces[0].density
        return density.local_rank(reading.features).tolist() if isinstance(density, PcfDensity) else None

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
