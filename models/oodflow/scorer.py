"""One pass of images through a fitted detector: from frames, through signals, to results."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch

from oodflow.errors import InputError
from oodflow.flows.pcf.density import PcfDensity
from oodflow.images.batches import decoded
from oodflow.images.data import Data
from oodflow.images.decode import Frame
from oodflow.progress import Progress
from oodflow.results import Heatmap, Result, SpaceResult
from oodflow.scoring import reasons
from oodflow.scoring.signals import LIKELIHOOD, PATCHES, Values, key_of
from oodflow.spaces.base import Reading, Space
from oodflow.spaces.readings import read_spaces, values_of
from oodflow.stages import Stages
from oodflow.storage.record import Record


class Scored(NamedTuple):
    """A result and what lies behind it: the frame with its raw signals and measurements, or the error."""

    result: Result
    source: Frame | InputError
    values: dict[str, float]


@dataclass(frozen=True)
class Scorer:
    spaces: list[Space]
    record: Record
    alpha: float
    explain: bool
    progress: Progress

    def stream(self, data: Data) -> Iterator[Scored]:
        """Holds one batch of frames at a time, or two on a GPU."""
        size = min(space.rows_a_batch for space in self.spaces)
        # On a CPU the model already takes every core, and decoding beside it would stall its threads.
        read_ahead = self.spaces[0].device.type == "cuda"
        for batch in decoded(data, size, torch.get_num_threads(), read_ahead, self.progress):
            scored = self._score_frames([(name, frame) for name, frame in batch if not isinstance(frame, InputError)])
            for name, frame in batch:
                failed = isinstance(frame, InputError)
                yield Scored(Result(filename=name, error=str(frame)), frame, {}) if failed else next(scored)

    def _score_frames(self, named: list[tuple[str, Frame]]) -> Iterator[Scored]:
        reference = self.record.reference
        readings = read_spaces(self.spaces, [frame for _, frame in named], Stages(self.progress), "score")
        values = values_of(self.spaces, readings)
        scores = reference.scores(values)
        p_values, spaces = reference.p_values(scores).tolist(), self._space_results(values)
        ranks = self._local_ranks(readings[0]) if self.explain else None
        for row, (name, frame) in enumerate(named):
            own = {key: float(column[row]) for key, column in values.items()}
            result = Result(
                filename=name,
                ood=p_values[row] <= self.alpha,
                p_value=p_values[row],
                score=scores[row],
                spaces={space: results[row] for space, results in spaces.items()},
                reasons=reasons.explain(reference, own) if self.explain else None,
                heatmap=self._heatmap(readings, row) if self.explain else None,
                local_rank=ranks[row] if ranks else None,
            )
            yield Scored(result, frame, own)

    def _space_results(self, values: Values) -> dict[str, list[SpaceResult]]:
        results = {}
        for space in self.record.manifest.space_names:
            key = key_of(space, LIKELIHOOD)
            normal, found = self.record.manifest.signals[key], values[key]
            results[space] = [
                SpaceResult(log_likelihood=likelihood, percentile=percentile, z_score=z_score)
                for likelihood, percentile, z_score in zip(
                    found, normal.percentile(found), normal.z_score(found), strict=True
                )
            ]
        return results

    def _heatmap(self, readings: list[Reading], row: int) -> Heatmap | None:
        each = zip(self.spaces, readings, self.record.manifest.spaces, strict=True)
        for space, reading, record in sorted(each, key=lambda entry: entry[0].heat_signal != PATCHES):
            if space.heat_signal and reading.heat is not None:
                scaled = reading.heat[row].double() / record.heat_scale
                return Heatmap(signal=key_of(space.name, space.heat_signal), values=scaled.round(decimals=2).tolist())
        return None

    def _local_ranks(self, reading: Reading) -> list[int] | None:
        density = self.spaces[0].density
        return density.local_rank(reading.features).tolist() if isinstance(density, PcfDensity) else None
