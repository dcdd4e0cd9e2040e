"""Scoring labelled sets, and the figures that compare them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import numpy as np
from pydantic import BaseModel, Field

from oodflow.detector import Detector
from oodflow.errors import InputError
from oodflow.evaluation import acceptance, advice, metrics
from oodflow.evaluation.acceptance import Acceptance, Decisions, Targets
from oodflow.evaluation.gallery import Gallery
from oodflow.evaluation.pixels import Location, PixelCounts
from oodflow.evaluation.rates import Rate
from oodflow.fitting.sample import frame_hash
from oodflow.inputs.data import Data, Images
from oodflow.inputs.frames import Frame
from oodflow.inputs.masks import Masks
from oodflow.progress import Progress, silent
from oodflow.results import Result
from oodflow.scorer import Scorer
from oodflow.scoring.conformal import smallest_alpha
from oodflow.scoring.separation import signed_bhattacharyya
from oodflow.signals import kinds
from oodflow.signals.kinds import Values

_LEAST_IMAGES = 2


@dataclass
class ScoredSet:
    """What a detector made of one set. Images that it could not read, or has learned from, are only counted."""

    name: str
    filenames: list[str]
    decisions: Decisions
    values: Values
    errors: int
    fitted_on: int
    taught: int
    pixels: PixelCounts
    gallery: Gallery

    @property
    def scores(self) -> np.ndarray:
        return self.decisions.scores

    @property
    def p_values(self) -> np.ndarray:
        return self.decisions.p_values


class SetFigures(BaseModel):
    name: str
    count: int
    errors: int
    fitted_on: int = Field(description="Left out, since the detector was fitted on them.")
    taught: int = Field(description="Left out, since they were in a lesson.")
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
    threshold: float | None = Field(description="A score of the user's own, which decides in place of alpha.")
    min_size: int | None
    normal: SetFigures
    strange: list[Comparison]
    acceptance: Acceptance


@dataclass(frozen=True)
class Judge:
    """Scores labelled sets with one detector, and compares them."""

    model: Detector
    alpha: float | None = None
    masks: Masks | None = None
    pictures: bool = False
    """Whether the pictures for a report are kept, with their heat maps."""
    progress: Progress = silent
    targets: Targets = field(default_factory=Targets)

    def score(self, name: str, images: Images, normal: bool = False) -> ScoredSet:
        rows = []
        errors = []
        left_out = Counter[str]()
        values = defaultdict[str, list[float]](list)
        pixels = PixelCounts()
        gallery = Gallery(normal)
        learned = _Learned(self.model)
        scorer = Scorer(self.model, self.alpha, explain=self.pictures or bool(self.masks), pillow_only=True)
        for done, scored in enumerate(scorer.stream(Data.of(images)), 1):
            self.progress(name, done, 0)
            result = scored.result
            if isinstance(scored.source, InputError):
                errors.append(f"{result.filename}: {scored.source}")
                continue
            how = learned.how(result.filename, scored.source)
            if how:
                left_out[how] += 1
                continue
            rows.append(result.model_dump(include={"filename", "score", "p_value", "ood", "kind"}))
            for key, value in scored.values.items():
                values[key].append(value)
            if self.pictures:
                gallery.add(result, scored.source)
            self._count_pixels(pixels, result, scored.source, scored.heat, normal)
        if len(rows) < _LEAST_IMAGES:
            causes = [f"it was {how} {count}" for how, count in left_out.items()] + errors[:1]
            why = f" ({'; '.join(causes)})" if causes else ""
            raise InputError(
                f"{name} has {len(rows)} readable images that the detector has not seen{why}: "
                f"a set needs at least {_LEAST_IMAGES}"
            )
        return ScoredSet(
            name=name,
            filenames=[row["filename"] for row in rows],
            decisions=Decisions.of(rows),
            values={key: np.array(column) for key, column in values.items()},
            errors=len(errors),
            fitted_on=left_out["fitted on"],
            taught=left_out["taught"],
            pixels=pixels,
            gallery=gallery,
        )

    def summarise(self, normal: ScoredSet, strange: list[ScoredSet]) -> Evaluation:
        if self.masks and not any(each.pixels.masks for each in strange):
            raise InputError(
                f"no strange image has a mask in {self.masks.origin}: name each mask as its image is named"
            )
        if self.masks and not any(each.pixels.defective.any() for each in strange):
            raise InputError(f"the masks in {self.masks.origin} are all black: mark the defects in another colour")
        alpha = self.model.manifest.alpha(self.alpha)
        return Evaluation(
            detector=self.model.name,
            version=self.model.version,
            alpha=alpha,
            threshold=self.model.manifest.threshold,
            min_size=self.model.manifest.min_size,
            normal=_figures(normal),
            strange=[_compare(self.model, normal, each) for each in strange],
            acceptance=self._acceptance(alpha, normal, strange),
        )

    def _count_pixels(
        self, pixels: PixelCounts, result: Result, frame: Frame, heat: np.ndarray | None, normal: bool
    ) -> None:
        if not self.masks:
            return
        if heat is None:
            raise InputError("this detector's spaces give no heat map, so there is nothing to compare with masks")
        if normal:
            pixels.add_normal(heat, frame.size)
            return
        mask = self.masks.find(result.filename, frame.size)
        if mask is not None:
            pixels.add_strange(heat, frame.size, mask, result)

    def _acceptance(self, alpha: float, normal: ScoredSet, strange: list[ScoredSet]) -> Acceptance:
        manifest = self.model.manifest
        defects = Decisions.joined(each.decisions for each in strange)
        true_kinds = np.concatenate([kinds_by_folder(each.name, each.filenames) for each in strange])
        by_kind = {kind: defects.where(true_kinds == kind) for kind in np.unique(true_kinds).tolist()}
        least_alpha = smallest_alpha(manifest.images.calibration)
        found = acceptance.assess(normal.decisions, by_kind, self.targets, acceptance.table_alphas(alpha, least_alpha))
        taught = sum((Counter(lesson.kinds) for lesson in manifest.lessons), Counter[str]())
        all_taught = sum(len(lesson.defect.files) for lesson in manifest.lessons)
        setup = advice.Setup(
            name=self.model.name or "DETECTOR",
            alpha=alpha,
            smallest_alpha=least_alpha,
            resolution=manifest.view.resolution,
            camera_resolution=max(manifest.view.region_size),
            taught={kind: taught[kind] if len(by_kind) > 1 else all_taught for kind in by_kind},
            promises_alpha=manifest.threshold is None,
        )
        found.next_step = advice.next_step(found, normal.decisions, defects, self.targets, setup)
        return found


class _Learned:
    """The images that a detector has learned from, and would therefore be flattered by."""

    def __init__(self, model: Detector) -> None:
        given = [each for lesson in model.manifest.lessons for each in (lesson.fine, lesson.defect)]
        self._fitted = set(model.record.known_hashes.tolist())
        self._taught = {each for images in given for each in images.hashes}
        # A lesson of release 0.2.0 has only names. Those of arrays in memory, such as #0, identify nothing.
        names = (name for images in given if not images.hashes for name in images.files)
        self._taught_names = {name for name in names if not name.startswith("#")}

    def how(self, name: str, frame: Frame) -> str | None:
        content = frame_hash(frame)
        if content in self._taught or name in self._taught_names:
            return "taught"
        return "fitted on" if content in self._fitted else None


def kinds_by_folder(name: str, filenames: list[str]) -> list[str]:
    """Each image's kind of defect: its subfolder of the set, or else the name of the folder or file that has them all.

    >>> kinds_by_folder("bad", ["bad/crack/monday/1.png", "bad/dent/2.png", "bad/3.png"])
    ['crack', 'dent', 'bad']
    """
    if all(filename.startswith(f"{name}#") for filename in filenames):
        return [PurePosixPath(name).name] * len(filenames)
    folders = [PurePosixPath(filename).parts[:-1] for filename in filenames]
    shared = 0
    while all(len(folder) > shared and folder[shared] == folders[0][shared] for folder in folders):
        shared += 1
    whole = folders[0][shared - 1] if shared else name
    return [folder[shared] if len(folder) > shared else whole for folder in folders]


def _figures(scored: ScoredSet) -> SetFigures:
    flagged = Rate.of(scored.decisions.flags)
    return SetFigures(
        name=scored.name,
        count=flagged.count,
        errors=scored.errors,
        fitted_on=scored.fitted_on,
        taught=scored.taught,
        flagged=flagged.share,
        flagged_interval=flagged.interval,
    )


def _compare(model: Detector, normal: ScoredSet, strange: ScoredSet) -> Comparison:
    area, interval = metrics.auroc(normal.scores, strange.scores)
    likelihoods = {space: kinds.key_of(space, kinds.LIKELIHOOD) for space in model.manifest.space_names}
    signs = {key: -1 if each.low_is_strange else 1 for key, each in model.manifest.signals.items()}
    return Comparison(
        **dict(_figures(strange)),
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
