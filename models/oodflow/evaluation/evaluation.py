"""Scoring labelled sets, and the figures that compare them."""

import heapq
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from oodflow.detector import Detector
from oodflow.errors import InputError
from oodflow.evaluation import metrics
from oodflow.fitting.sample import frame_hash
from oodflow.images.data import Images
from oodflow.images.decode import Frame
from oodflow.progress import Progress, silent
from oodflow.scoring import signals
from oodflow.scoring.separation import signed_bhattacharyya
from oodflow.scoring.signals import Values

_EXTREMES = 12


class Extreme(NamedTuple):
    rank: float
    position: int
    filename: str
    p_value: float
    frame: Frame


@dataclass
class ScoredSet:
    name: str
    scores: np.ndarray
    p_values: np.ndarray
    values: Values
    errors: int
    fitted_on: int
    highest: list[Extreme]
    lowest: list[Extreme]

    @classmethod
    def of(cls, detector: Detector, name: str, images: Images, progress: Progress = silent) -> Self:
        scores, errors, hashes = list[float](), list[str](), list[int]()
        values, highest, lowest = defaultdict[str, list[float]](list), list[Extreme](), list[Extreme]()
        for result, frame, own in detector._scored(images):
            if isinstance(frame, InputError):
                errors.append(f" ({result.filename}: {frame})")
                continue
            scores.append(score := result.score or 0.0)
            hashes.append(frame_hash(frame))
            for key, value in own.items():
                values[key].append(value)
            for heap, rank in ((highest, score), (lowest, -score)):
                extreme = Extreme(rank, len(scores), result.filename, result.p_value or 0.0, frame)
                (heapq.heappush if len(heap) < _EXTREMES else heapq.heappushpop)(heap, extreme)
            progress(name, len(scores), 0)
        if len(scores) < 2:
            raise InputError(f"{name} has {len(scores)} readable images{''.join(errors[:1])}: a set needs at least 2")
        record = detector._record
        return cls(
            name=name,
            scores=np.array(scores),
            p_values=record.reference.p_values(np.array(scores)),
            values={key: np.array(column) for key, column in values.items()},
            errors=len(errors),
            fitted_on=int(np.isin(hashes, record.known_hashes).sum()),
            highest=sorted(highest, reverse=True),
            lowest=sorted(lowest, reverse=True),
        )


class SetFigures(BaseModel):
    name: str
    count: int
    errors: int
    fitted_on: int
    flagged: float
    flagged_interval: tuple[float, float]


class Comparison(SetFigures):
    auroc: float
    auroc_interval: tuple[float, float]
    aupr: float
    fpr_at_95_tpr: float
    signed_bhattacharyya: dict[str, float]
    signal_auroc: dict[str, float]


class Evaluation(BaseModel):
    detector: str | None
    version: int | None
    alpha: float
    normal: SetFigures
    strange: list[Comparison]


def summarise(detector: Detector, alpha: float, normal: ScoredSet, strange: list[ScoredSet]) -> Evaluation:
    return Evaluation(
        detector=detector.name,
        version=detector.version,
        alpha=alpha,
        normal=_figures(normal, alpha),
        strange=[_compare(detector, alpha, normal, each) for each in strange],
    )


def _figures(scored: ScoredSet, alpha: float) -> SetFigures:
    flagged, count = int((scored.p_values <= alpha).sum()), len(scored.scores)
    return SetFigures(
        name=scored.name,
        count=count,
        errors=scored.errors,
        fitted_on=scored.fitted_on,
        flagged=flagged / count,
        flagged_interval=metrics.share_interval(flagged, count),
    )


def _compare(detector: Detector, alpha: float, normal: ScoredSet, strange: ScoredSet) -> Comparison:
    area, interval = metrics.auroc(normal.scores, strange.scores)
    likelihoods = {space: signals.key_of(space, signals.LIKELIHOOD) for space in detector.spaces}
    signs = {key: -1 if each.low_is_strange else 1 for key, each in detector._record.manifest.signals.items()}
    return Comparison(
        **dict(_figures(strange, alpha)),
        auroc=area,
        auroc_interval=interval,
        aupr=metrics.aupr(normal.scores, strange.scores),
        fpr_at_95_tpr=metrics.fpr_at_95_tpr(normal.scores, strange.scores),
        signed_bhattacharyya={
            space: signed_bhattacharyya(normal.values[key], strange.values[key]) for space, key in likelihoods.items()
        },
        signal_auroc={
            key: metrics.auroc(sign * normal.values[key], sign * strange.values[key])[0] for key, sign in signs.items()
        },
    )
