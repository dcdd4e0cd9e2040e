"""Scoring labelled sets, and the figures that compare them."""

import heapq
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from oodflow.detector import Detector
from oodflow.errors import InputError
from oodflow.evaluation import metrics
from oodflow.evaluation.masks import Masks
from oodflow.evaluation.pixels import Location, PixelCounts
from oodflow.fitting.sample import frame_hash
from oodflow.inputs.data import Data, Images
from oodflow.inputs.frames import Frame
from oodflow.progress import Progress, silent
from oodflow.results import Result
from oodflow.scorer import Scorer
from oodflow.scoring.separation import signed_bhattacharyya
from oodflow.signals import kinds
from oodflow.signals.kinds import Values

_EXTREMES = 12


class Extreme(NamedTuple):
    rank: float
    position: int
    result: Result
    frame: Frame


@dataclass
class ScoredSet:
    name: str
    scores: np.ndarray
    p_values: np.ndarray
    values: Values
    errors: int
    fitted_on: int
    pixels: PixelCounts
    worst: list[Extreme]
    """The highest scores of a normal set, or the lowest of a strange one."""


@dataclass(frozen=True)
class Judge:
    model: Detector
    alpha: float | None = None
    masks: Masks | None = None
    pictures: bool = False
    """Whether the worst results get heat maps."""
    progress: Progress = silent

    def score(self, name: str, images: Images, normal: bool = False) -> ScoredSet:
        scores, errors, hashes = list[float](), list[str](), list[int]()
        values, worst, pixels = defaultdict[str, list[float]](list), list[Extreme](), PixelCounts()
        scorer = Scorer(self.model, self.alpha, explain=self.pictures or bool(self.masks))
        for result, frame, own, heat, _ in scorer.stream(Data.of(images)):
            if isinstance(frame, InputError):
                errors.append(f" ({result.filename}: {frame})")
                continue
            scores.append(score := result.score or 0.0)
            hashes.append(frame_hash(frame))
            for key, value in own.items():
                values[key].append(value)
            extreme = Extreme(score if normal else -score, len(scores), result, frame)
            (heapq.heappush if len(worst) < _EXTREMES else heapq.heappushpop)(worst, extreme)
            if self.masks:
                if heat is None:
                    raise InputError(
                        "this detector's spaces give no heat map, so there is nothing to compare with masks"
                    )
                if normal:
                    pixels.add_normal(heat, frame.size)
                elif (mask := self.masks.find(result.filename, frame.size)) is not None:
                    pixels.add_strange(heat, frame.size, mask, result)
            self.progress(name, len(scores), 0)
        if len(scores) < 2:
            raise InputError(f"{name} has {len(scores)} readable images{''.join(errors[:1])}: a set needs at least 2")
        return ScoredSet(
            name=name,
            scores=np.array(scores),
            p_values=self.model.record.reference.p_values(np.array(scores)),
            values={key: np.array(column) for key, column in values.items()},
            errors=len(errors),
            fitted_on=int(np.isin(hashes, self.model.record.known_hashes).sum()),
            pixels=pixels,
            worst=sorted(worst, reverse=True),
        )

    def summarise(self, normal: ScoredSet, strange: list[ScoredSet]) -> "Evaluation":
        if self.masks and not any(each.pixels.masks for each in strange):
            raise InputError(
                f"no strange image has a mask in {self.masks.folder}: name each mask as its image is named"
            )
        alpha = self.model.manifest.alpha(self.alpha)
        return Evaluation(
            detector=self.model.name,
            version=self.model.version,
            alpha=alpha,
            normal=_figures(normal, alpha),
            strange=[_compare(self.model, alpha, normal, each) for each in strange],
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
    location: Location | None


class Evaluation(BaseModel):
    detector: str | None
    version: int | None
    alpha: float
    normal: SetFigures
    strange: list[Comparison]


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


def _compare(model: Detector, alpha: float, normal: ScoredSet, strange: ScoredSet) -> Comparison:
    area, interval = metrics.auroc(normal.scores, strange.scores)
    likelihoods = {space: kinds.key_of(space, kinds.LIKELIHOOD) for space in model.manifest.space_names}
    signs = {key: -1 if each.low_is_strange else 1 for key, each in model.manifest.signals.items()}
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
        location=strange.pixels.location(normal.pixels),
    )
