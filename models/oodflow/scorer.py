"""One pass of images through a fitted detector: from frames, through signals, to results."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from oodflow.errors import InputError
from oodflow.explain import boxes, reasons
from oodflow.flows.pcf.density import PcfDensity
from oodflow.inputs.batches import Batch, Label, decoded
from oodflow.inputs.data import Data
from oodflow.inputs.frames import Frame
from oodflow.progress import Progress, Stopwatch, silent
from oodflow.results import Heatmap, Result, SpaceResult
from oodflow.scoring.lessons import LIKENESS, Shown
from oodflow.signals.kinds import LIKELIHOOD, SIGNALS, Values, key_of, kind_of
from oodflow.spaces.ensemble import VERDICT, Reading

if TYPE_CHECKING:
    from oodflow.detector import Detector

_TELLING_HEAT = 0.6
"""From here on, an image that is like a known defect is taken to be so at its hottest place."""


class Scored(NamedTuple):
    """A result and what lies behind it: the frame with its raw signals and measurements, or the error."""

    result: Result
    source: Frame | InputError
    values: dict[str, float]
    heat: np.ndarray | None = None
    """With `explain`: the heat map before it is rounded and made to agree with the verdict."""
    similar: tuple[str, str] | None = None
    """With `compare`: the name and picture of the most similar normal image, if the detector keeps any."""


class _Place(NamedTuple):
    signal: str
    heat: np.ndarray
    local: bool
    """Whether the image is flagged for what this shows."""


class Scorer:
    def __init__(
        self,
        model: "Detector",
        alpha: float | None = None,
        explain: bool = False,
        progress: Progress = silent,
        stopwatch: Stopwatch | None = None,
        compare: bool = False,
    ) -> None:
        self.alpha = model.manifest.alpha(alpha)
        self._ensemble, self._manifest, self._reference = model.ensemble, model.manifest, model.record.reference
        self._lessons, self._explain, self._progress = model.feedback, explain, progress
        self._stopwatch = stopwatch or Stopwatch()
        self._heat_scale, self._album = model.heat_scale, model.album if compare else None

    def stream(self, data: Data, most_rows: int | None = None) -> Iterator[Scored]:
        """Holds one batch of frames at a time. On a GPU it reads one more ahead, unless `most_rows` is given."""
        size = min(self._ensemble.rows_a_batch, most_rows or self._ensemble.rows_a_batch)
        # On a CPU the model already takes every core, and decoding beside it would stall its threads.
        read_ahead = self._ensemble.space().device.type == "cuda" and not most_rows
        batches = decoded(data, self._ensemble.view, size, torch.get_num_threads(), read_ahead, self._progress)
        while batch := self._next(batches):
            named = [(label, each) for label, each in batch if not isinstance(each, InputError)]
            scored = iter(self._score_frames(named) if named else ())
            for (name, time), frame in batch:
                failed = isinstance(frame, InputError)
                yield Scored(Result(filename=name, time=time, error=str(frame)), frame, {}) if failed else next(scored)

    def _next(self, batches: Iterator[Batch]) -> Batch:
        with self._stopwatch.timing("decode"):
            return next(batches, [])

    def _score_frames(self, named: list[tuple[Label, Frame]]) -> list[Scored]:
        reading = self._ensemble.read([frame for _, frame in named], self._progress, self._stopwatch)
        with self._stopwatch.timing(VERDICT):
            return list(self._verdicts(named, reading))

    def _verdicts(self, named: list[tuple[Label, Frame]], reading: Reading) -> Iterator[Scored]:
        traits = self._ensemble.traits(reading) if self._lessons.fine or self._lessons.defects or self._album else {}
        similar = self._album.most_similar([frame for _, frame in named], traits) if self._album else None
        values, surprises = self._lessons.judge(Shown(traits, reading.values), self._reference)
        scores = self._reference.fused(surprises)
        p_values, spaces = self._reference.p_values(scores).tolist(), self._space_results(reading.values)
        ranks = self._local_ranks(reading) if self._explain else None
        for row, ((name, time), frame) in enumerate(named):
            own = {key: float(column[row]) for key, column in values.items()}
            result = Result(
                filename=name,
                time=time,
                ood=p_values[row] <= self.alpha,
                p_value=p_values[row],
                score=scores[row],
                spaces={space: results[row] for space, results in spaces.items()},
                regions=[],
                local_rank=ranks[row] if ranks else None,
            )
            heat = None
            if result.ood or self._explain:
                surprised = {key: float(column[row]) for key, column in surprises.items()}
                throughout = reasons.changed_throughout(self._reference, own)
                place = self._place(reading, row, surprised, bool(result.ood), throughout)
                found = reasons.explain(self._reference, own, surprised, throughout and not (place and place.local))
                result.reason, result.reasons = found[0].text if result.ood else None, found if self._explain else None
                heat = self._draw(result, frame, place) if place else None
            yield Scored(result, frame, own, heat, similar[row] if similar else None)

    def _place(
        self, reading: Reading, row: int, surprises: dict[str, float], flagged: bool, throughout: bool
    ) -> _Place | None:
        """By the patches, unless the image is flagged for another signal that can say where."""
        if not reading.maps:
            return None
        signal, heat = self._ensemble.map_signal, reading.maps[row].double().cpu().numpy() / self._heat_scale
        leader, threshold = max(surprises, key=surprises.__getitem__), self._reference.threshold(self.alpha)
        if leader == LIKENESS and signal in surprises and heat.max() > _TELLING_HEAT:
            surprises = surprises | {signal: surprises[leader]}
        local = flagged and boxes.is_local(heat, signal, surprises, threshold, throughout)
        if flagged and not (local or throughout) and (own := self._ensemble.locate(reading, leader, row)) is not None:
            usual, high = np.quantile(self._reference.calibration[leader], [0.5, 0.95])
            return _Place(leader, (own - usual) / max(high - usual, SIGNALS[kind_of(leader).name].least_reach), True)
        return _Place(signal, heat, local)

    def _draw(self, result: Result, frame: Frame, place: _Place) -> np.ndarray | None:
        shown = boxes.agreeing(place.heat.clip(min=0), bool(result.ood), place.local)
        if place.local:
            result.regions = boxes.regions(shown, frame)
        if not self._explain:
            return None
        result.heatmap = Heatmap(signal=place.signal, values=boxes.over_the_whole(shown, frame).round(2).tolist())
        return boxes.over_the_whole(place.heat, frame)

    def _space_results(self, values: Values) -> dict[str, list[SpaceResult]]:
        results = {}
        for space in self._manifest.space_names:
            key = key_of(space, LIKELIHOOD)
            normal, found = self._manifest.signals[key], values[key]
            results[space] = [
                SpaceResult(log_likelihood=likelihood, percentile=percentile, z_score=z_score)
                for likelihood, percentile, z_score in zip(
                    found, normal.percentile(found), normal.z_score(found), strict=True
                )
            ]
        return results

    def _local_ranks(self, reading: Reading) -> list[int] | None:
        first = self._ensemble.space()
        if not isinstance(first.density, PcfDensity):
            return None
        return first.density.local_rank(reading.features[first.name].whole).tolist()
