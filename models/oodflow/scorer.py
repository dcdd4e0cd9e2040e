"""One pass of images through a fitted detector: from frames, through the network, to results."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from oodflow.errors import InputError
from oodflow.explain import boxes, reasons
from oodflow.explain.moves import move_of
from oodflow.explain.places import Place, place_of
from oodflow.inputs.batches import Batch, Label, decoded
from oodflow.inputs.data import Data
from oodflow.inputs.frames import Frame
from oodflow.progress import Progress, Stopwatch, silent
from oodflow.results import Heatmap, Result, SpaceResult
from oodflow.runtimes import device_decoding
from oodflow.scoring.executor import Reading
from oodflow.scoring.feedback import NO_KIND
from oodflow.signals.kinds import LIKELIHOOD, TAUGHT, key_of

if TYPE_CHECKING:
    from oodflow.detector import Detector


class Scored(NamedTuple):
    """A result and what lies behind it: the frame with its raw signals and measurements, or the error."""

    result: Result
    source: Frame | InputError
    values: dict[str, float]
    heat: np.ndarray | None = None
    """With `explain`: the heat map before it is rounded and made to agree with the verdict."""
    similar: tuple[str, str] | None = None
    """With `compare`: the name and picture of the most similar normal image, if the detector keeps any."""
    signature: list[float] | None = None
    """With `signatures`, of a flagged image: what its fault looks like, as a short unit vector."""


class Scorer:
    """The network gives scores and maps. Only verdicts, boxes and words are made here."""

    def __init__(
        self,
        detector: "Detector",
        alpha: float | None = None,
        explain: bool = False,
        progress: Progress = silent,
        stopwatch: Stopwatch | None = None,
        compare: bool = False,
        signatures: bool = False,
        pillow_only: bool = False,
    ) -> None:
        """A caller that recognises learned images by their hashes needs `pillow_only`: a GPU decodes other pixels."""
        self.alpha = detector.manifest.alpha(alpha)
        self._detector = detector
        self._manifest = detector.manifest
        self._reference = detector.record.reference
        self._threshold = self._reference.threshold(self.alpha)
        self._explain = explain
        self._progress = progress
        self._stopwatch = stopwatch or Stopwatch()
        self._compare = compare and bool(detector.album)
        self._gives_signatures = signatures
        self._may_decode_on_device = self._manifest.precision == "float16" and not pillow_only
        self._gives_ranks = explain and detector.space().density.has_local_rank

    def stream(self, data: Data, most_rows: int | None = None) -> Iterator[Scored]:
        """Holds one batch of frames at a time. On a GPU it reads one more ahead, unless `most_rows` is given."""
        executor = self._detector.executor
        size = min(executor.batch_size, most_rows or executor.batch_size)
        # On a CPU the model already takes every core, and decoding beside it would stall its threads.
        read_ahead = executor.device.type == "cuda" and not most_rows
        view = self._manifest.view
        if executor.device.type == "cuda" and self._may_decode_on_device and device_decoding.suits(view):
            batches = device_decoding.decoded_on_device(data, view, size, executor.device, read_ahead, self._progress)
        else:
            batches = decoded(data, view, size, torch.get_num_threads(), read_ahead, self._progress)
        while True:
            with self._stopwatch.timing("decode"):
                batch = next(batches, [])
            if not batch:
                return
            yield from self._score_batch(batch)

    def count_flagged(self, frames: list[Frame]) -> int:
        scored = self._score_batch([(Label("", None), frame) for frame in frames])
        return sum(bool(each.result.ood) for each in scored)

    def _score_batch(self, batch: Batch) -> list[Scored]:
        frames = [frame for _, frame in batch if isinstance(frame, Frame)]
        with self._stopwatch.timing("network"):
            describe = self._compare or self._gives_ranks or self._gives_signatures
            readings = self._detector.executor.read(self._detector.network, frames, describe, self._progress)
        with self._stopwatch.timing("verdict"):
            rows = zip(readings, self._spaces(readings), self._ranks(readings), strict=True)
            scored = []
            for label, frame in batch:
                if isinstance(frame, InputError):
                    scored.append(Scored(Result(filename=label.name, time=label.time, error=str(frame)), frame, {}))
                else:
                    scored.append(self._verdict(label, frame, *next(rows)))
            return scored

    def _verdict(
        self, label: Label, frame: Frame, reading: Reading, spaces: dict[str, SpaceResult], rank: int | None
    ) -> Scored:
        by_alpha = self._manifest.threshold is None
        result = Result(
            filename=label.name,
            time=label.time,
            ood=reading.p_value <= self.alpha if by_alpha else not reading.score <= self._threshold,
            p_value=reading.p_value,
            score=reading.score,
            margin=reading.score - self._threshold,
            spaces=spaces,
            regions=[],
            local_rank=rank,
        )
        if not np.isfinite(reading.score):
            error = InputError("the detector's networks give no number for this image")
            return Scored(Result(filename=label.name, time=label.time, error=str(error)), error, {})
        heat = self._explained(result, frame, reading) if result.ood or self._explain else None
        similar = None
        if self._compare:
            descriptors = {key: each[None] for key, each in reading.descriptors.items()}
            (similar,) = self._detector.album.most_similar([frame], descriptors)
        signature = None
        if self._gives_signatures and result.ood:
            signature = self._detector.signatures.of(reading, bool(result.regions))
        return Scored(result, frame, reading.values, heat, similar, signature)

    def _explained(self, result: Result, frame: Frame, reading: Reading) -> np.ndarray | None:
        """Add the boxes and the words. Gives the heat map if it was asked for."""
        evidence = self._evidence(reading)
        place = None
        if reading.map_key and reading.anomaly_map is not None:
            heat = reading.anomaly_map.astype(float)
            place = place_of(reading.map_key, heat, reading.maps, evidence, self._reference, bool(result.ood))
            place = self._boxed(result, frame, place)
        mean = self._detector.mean_picture
        usual_move = self._manifest.images.usual_move
        move = partial(move_of, frame, mean, usual_move) if result.ood and mean is not None else lambda: None
        found = reasons.explain(self._reference, evidence, bool(place and place.local), move)
        if result.ood:
            result.reason = found[0].text
            result.kind = None if reading.kind == NO_KIND else self._manifest.kinds[reading.kind]
        if not self._explain:
            return None
        result.reasons = found
        if place is None:
            return None
        shown = boxes.agreeing(place.heat.clip(min=0), bool(result.ood), place.local)
        result.heatmap = Heatmap(signal=place.signal, values=boxes.over_the_whole(shown, frame).round(2).tolist())
        return boxes.over_the_whole(place.heat, frame)

    def _boxed(self, result: Result, frame: Frame, place: Place) -> Place:
        """An image passes if all its boxes are below the least size. One that has no box is never dropped."""
        if not place.local:
            return place
        regions = boxes.regions(boxes.agreeing(place.heat.clip(min=0), True, True), frame)
        result.regions = [region for region in regions if max(region.box[2:]) >= (self._manifest.min_size or 0)]
        if regions and not result.regions:
            result.ood = False
            return place._replace(local=False)
        return place

    def _evidence(self, reading: Reading) -> reasons.Evidence:
        fusion = self._detector.network.fusion
        strengths = dict(zip(fusion.keys, fusion.strengths(reading.terms).tolist(), strict=True))
        surprises = dict(zip(fusion.keys, fusion.surprises(reading.terms).tolist(), strict=True))
        if reading.boost > 0:
            strengths[TAUGHT] = reading.boost
            surprises[TAUGHT] = reading.boost
        return reasons.Evidence.of(self._reference, reading.values, strengths, surprises, self._threshold)

    def _spaces(self, readings: list[Reading]) -> list[dict[str, SpaceResult]]:
        results: list[dict[str, SpaceResult]] = [{} for _ in readings]
        for space in self._manifest.space_names:
            key = key_of(space, LIKELIHOOD)
            normal = self._manifest.signals[key]
            found = np.array([reading.values[key] for reading in readings])
            columns = (found.tolist(), normal.percentile(found).tolist(), normal.z_score(found).tolist())
            for own, likelihood, percentile, z_score in zip(results, *columns, strict=True):
                own[space] = SpaceResult(log_likelihood=likelihood, percentile=percentile, z_score=z_score)
        return results

    def _ranks(self, readings: list[Reading]) -> list[int | None]:
        if not (self._gives_ranks and readings):
            return [None] * len(readings)
        first = self._detector.space()
        embeddings = np.stack([reading.embeddings[first.name] for reading in readings])
        return list(first.density.local_rank(torch.tensor(embeddings, device=first.executor.device)).tolist())
