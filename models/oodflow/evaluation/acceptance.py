"""The acceptance test: whether a detector meets a stated false-alarm rate and catch rate.

The front end can import this module, since it needs no torch.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field

from oodflow.errors import InputError
from oodflow.evaluation.rates import Rate, images_to_prove

Outcome = Literal["met", "not_met", "too_few"]

_USUAL_ALPHAS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)


@dataclass(frozen=True)
class Targets:
    """What the customer asks for. Either rate may be left open."""

    max_false_alarms: float | None = None
    min_catch: float | None = None

    def __post_init__(self) -> None:
        if self.max_false_alarms is not None and not 0 <= self.max_false_alarms < 1:
            raise InputError(f"the most false alarms is a share below 1, such as 0.01, not {self.max_false_alarms:g}")
        if self.min_catch is not None and not 0 < self.min_catch <= 1:
            raise InputError(f"the least catch is a share above 0 and up to 1, such as 0.95, not {self.min_catch:g}")

    def __bool__(self) -> bool:
        return self.max_false_alarms is not None or self.min_catch is not None

    def allow(self, false_alarms: float, caught: float) -> bool:
        """Whether these two shares meet both targets."""
        if self.max_false_alarms is not None and false_alarms > self.max_false_alarms:
            return False
        return self.min_catch is None or caught >= self.min_catch


@dataclass(frozen=True)
class Decisions:
    """What a detector said of the readable images of one set. Each array has one value for each image."""

    scores: np.ndarray
    p_values: np.ndarray
    flags: np.ndarray
    kinds: np.ndarray
    """The kind of defect that it named, or an empty string."""

    @classmethod
    def of(cls, results: Iterable[Mapping[str, Any]]) -> Self:
        """From results in their JSON form. Those with an error are left out."""
        rows = [row for row in results if row.get("error") is None]
        return cls(
            scores=np.array([row["score"] for row in rows], float),
            p_values=np.array([row["p_value"] for row in rows], float),
            flags=np.array([row["ood"] for row in rows], bool),
            kinds=np.array([row.get("kind") or "" for row in rows], str),
        )

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def where(self, chosen: np.ndarray) -> Self:
        return type(self)(*(column[chosen] for column in vars(self).values()))

    def __len__(self) -> int:
        return len(self.scores)


class Requirement(BaseModel):
    """One target, held against the rate that was measured."""

    target: float
    outcome: Outcome = Field(
        description="`met` if the whole interval meets the target, `not_met` if the measured rate misses it, "
        "and otherwise `too_few`."
    )
    certain: bool = Field(description="Whether the whole interval lies on one side of the target.")
    more_images: int | None = Field(
        description="With `too_few`: how many more would prove it, if the rate holds. None if no number would."
    )


class KindRate(BaseModel):
    kind: str
    caught: Rate
    named: int | None = Field(description="Of those caught, how many got this kind. None if no image got any kind.")


class OperatingPoint(BaseModel):
    """A row of the table of catches against false alarms."""

    alpha: float
    false_alarms: Rate
    caught: Rate
    meets_targets: bool | None = Field(description="Whether the measured rates do. None without targets.")


class Acceptance(BaseModel):
    outcome: Outcome | None = Field(description="The worse of the two requirements' outcomes. None without targets.")
    false_alarms: Rate
    caught: Rate
    max_false_alarms: Requirement | None
    min_catch: Requirement | None
    kinds: list[KindRate] = Field(description="The kind with the most misses is first.")
    tradeoff: list[OperatingPoint]
    next_step: str | None = None


def assess(normal: Decisions, defects: Mapping[str, Decisions], targets: Targets, alphas: list[float]) -> Acceptance:
    """Hold a detector's decisions on normal images, and on each kind of defect, against the targets.

    `alphas` are the rows of the table of catches against false alarms; `table_alphas` chooses them.

    >>> good = Decisions.of([{"score": 0.1, "p_value": 0.5, "ood": False}] * 100)
    >>> dents = Decisions.of([{"score": 9.0, "p_value": 0.01, "ood": True}] * 80)
    >>> found = assess(good, {"dent": dents}, Targets(0.01, 0.95), table_alphas(0.01, 0.01))
    >>> found.outcome, found.max_false_alarms.more_images
    ('too_few', 268)
    """
    defects = {kind: decisions for kind, decisions in defects.items() if len(decisions)}
    if not (len(normal) and defects):
        raise InputError("an acceptance test takes both normal images and defects")
    all_defects = Decisions.joined(defects.values())
    false_alarms = Rate.of(normal.flags)
    caught = Rate.of(all_defects.flags)
    at_most = None if targets.max_false_alarms is None else _at_most(false_alarms, targets.max_false_alarms)
    at_least = None if targets.min_catch is None else _at_least(caught, targets.min_catch)
    return Acceptance(
        outcome=_worst([requirement.outcome for requirement in (at_most, at_least) if requirement]),
        false_alarms=false_alarms,
        caught=caught,
        max_false_alarms=at_most,
        min_catch=at_least,
        kinds=_kind_rates(defects, names_kinds=bool((all_defects.kinds != "").any())),
        tradeoff=[_operating_point(normal, all_defects, targets, alpha) for alpha in alphas],
    )


def table_alphas(alpha: float, smallest_alpha: float) -> list[float]:
    """The detector's own alpha, its smallest one, and the round ones that it allows."""
    # A round alpha just above the smallest one would flag the same images.
    allowed = [each for each in _USUAL_ALPHAS if each >= 1.5 * smallest_alpha]
    floor = [smallest_alpha] if alpha >= 1.5 * smallest_alpha else []
    return sorted({alpha, *floor, *allowed})


def _at_most(rate: Rate, target: float) -> Requirement:
    low, high = rate.interval
    if rate.share > target:
        return Requirement(target=target, outcome="not_met", certain=low > target, more_images=None)
    if high <= target:
        return Requirement(target=target, outcome="met", certain=True, more_images=None)
    return _unproven(target, rate.count, images_to_prove(rate.share, target))


def _at_least(rate: Rate, target: float) -> Requirement:
    low, high = rate.interval
    if rate.share < target:
        return Requirement(target=target, outcome="not_met", certain=high < target, more_images=None)
    if low >= target:
        return Requirement(target=target, outcome="met", certain=True, more_images=None)
    return _unproven(target, rate.count, images_to_prove(1 - rate.share, 1 - target))


def _unproven(target: float, count: int, needed: int | None) -> Requirement:
    more_images = None if needed is None else max(1, needed - count)
    return Requirement(target=target, outcome="too_few", certain=False, more_images=more_images)


def _worst(outcomes: list[Outcome]) -> Outcome | None:
    worst_first: tuple[Outcome, ...] = ("not_met", "too_few", "met")
    return min(outcomes, key=worst_first.index, default=None)


def _kind_rates(defects: Mapping[str, Decisions], names_kinds: bool) -> list[KindRate]:
    rates = []
    for kind, decisions in defects.items():
        named = int((decisions.flags & (decisions.kinds == kind)).sum()) if names_kinds else None
        rates.append(KindRate(kind=kind, caught=Rate.of(decisions.flags), named=named))
    return sorted(rates, key=lambda rate: (rate.caught.flagged - rate.caught.count, rate.kind))


def _operating_point(normal: Decisions, defects: Decisions, targets: Targets, alpha: float) -> OperatingPoint:
    false_alarms = Rate.of(normal.p_values <= alpha)
    caught = Rate.of(defects.p_values <= alpha)
    meets_targets = targets.allow(false_alarms.share, caught.share) if targets else None
    return OperatingPoint(alpha=alpha, false_alarms=false_alarms, caught=caught, meets_targets=meets_targets)
