"""What a user's corrections do to the signals of the whole image. Needs no torch."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from oodflow.scoring.reference import Reference
from oodflow.signals import kinds
from oodflow.signals.kinds import Values

Traits = dict[str, np.ndarray]
"""N x width under each name: what images show, in terms that no fitting has a say in."""

LIKENESS = kinds.key_of("taught", kinds.LIKENESS)
_LEAST_SAY = 0.05
_ORDINARY_SURPRISE = 1.0
_ALLOWANCE = 1.5
_COSINES, _STRENGTHS = (0.25, 0.45), (0.2, 0.4)
"""An image starts to count as like a fine one at the first of each pair, and does in full at the second."""


@dataclass(frozen=True)
class Shown:
    traits: Traits = field(default_factory=dict)
    values: Values = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.values.values()), ()))

    def __add__(self, other: Self) -> Self:
        if not (self and other):
            return self or other
        traits, values = (
            {key: np.concatenate([column, theirs[key]]) for key, column in ours.items()}
            for ours, theirs in ((self.traits, other.traits), (self.values, other.values))
        )
        return type(self)(traits, values)


@dataclass(frozen=True)
class Lessons:
    """Fine images only ever lower a score, so the old calibration still bounds the false alarms.

    Defects raise scores, so the calibration images' traits are kept, and those are scored again.
    """

    normal: Traits = field(default_factory=dict)
    fine: Shown = field(default_factory=Shown)
    defects: Shown = field(default_factory=Shown)

    def arrays(self) -> dict[str, np.ndarray]:
        groups = {"normal": self.normal}
        for name, shown in (("fine", self.fine), ("defects", self.defects)):
            groups |= {f"{name} traits": shown.traits, f"{name} values": shown.values}
        return {f"{group}|{key}": each for group, arrays in groups.items() for key, each in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        def under(group: str) -> dict[str, np.ndarray]:
            return {key.partition("|")[2]: arrays[key] for key in sorted(arrays) if key.startswith(f"{group}|")}

        return cls(under("normal"), *(Shown(under(f"{n} traits"), under(f"{n} values")) for n in ("fine", "defects")))

    def applied_to(self, reference: Reference) -> Reference:
        if not self.defects:
            return reference
        return reference.with_signal(LIKENESS, self._likeness(self.normal), kinds.LIKENESS.say)

    def judge(self, shown: Shown, reference: Reference) -> tuple[Values, Values]:
        """The images' values, with their likeness to known defects, and their weighted surprises."""
        values = self._with_likeness(shown)
        surprises = reference.surprises(values)
        if self.fine:
            resemblance = self._resemblance(shown.traits)
            for key, allowance in self.allowances(reference).items():
                found, allowed = surprises[key], (resemblance * allowance).max(1)
                surprises[key] = np.maximum(found - allowed, np.minimum(found, self.ordinary(key, reference)))
        return values, surprises

    def allowances(self, reference: Reference) -> Values:
        """For each fine image, how much surprise is forgiven in one that is just like it."""
        taught = reference.surprises(self._with_likeness(self.fine))
        return {key: _ALLOWANCE * (each - self.ordinary(key, reference)).clip(min=0) for key, each in taught.items()}

    @staticmethod
    def ordinary(key: str, reference: Reference) -> float:
        """No surprise is forgiven below this."""
        return float(_ORDINARY_SURPRISE + np.log(reference.weights[key]))

    def held_out_p_values(self, reference: Reference) -> np.ndarray:
        """Of the known defects, each as if only the others had been taught."""
        found = []
        for row in range(len(self.defects)):
            own = np.arange(len(self.defects)) == row
            alone, others = (
                Shown(
                    *(
                        {key: each[rows] for key, each in part.items()}
                        for part in (self.defects.traits, self.defects.values)
                    )
                )
                for rows in (own, ~own)
            )
            lessons = replace(self, defects=others)
            judge = lessons.applied_to(reference.without_signal(LIKENESS))
            found.append(judge.p_values(judge.fused(lessons.judge(alone, judge)[1]))[0])
        return np.array(found)

    def _with_likeness(self, shown: Shown) -> Values:
        return shown.values | ({LIKENESS: self._likeness(shown.traits)} if self.defects else {})

    def _likeness(self, traits: Traits) -> np.ndarray:
        """How far each image reaches in the direction of any known defect, or of what they have in common."""
        return (np.hstack(self._departures(traits)) @ self._defect_directions.T).max(1)

    @cached_property
    def _defect_directions(self) -> np.ndarray:
        each = _unit(np.hstack([_say(part) * part for part in self._departures(self.defects.traits)]))
        return np.vstack([each, _unit(each.mean(0, keepdims=True))])

    def _resemblance(self, traits: Traits) -> np.ndarray:
        """N x fine, from 0 to 1: whether an image departs from normal in the way that a fine one does, and as far."""
        products, own_sizes, fine_sizes = np.zeros((3, len(next(iter(traits.values()))), len(self.fine)))
        for own, fine in zip(self._departures(traits), self._fine_departures, strict=True):
            say = _say(fine).T
            products += say * (own @ fine.T)
            own_sizes += say * np.square(own).sum(1, keepdims=True)
            fine_sizes += say * np.square(fine).sum(1)
        cosines, strengths = products / np.sqrt(own_sizes * fine_sizes + 1e-12), products / (fine_sizes + 1e-12)
        return np.interp(cosines, _COSINES, (0, 1)) * np.interp(strengths, _STRENGTHS, (0, 1))

    @cached_property
    def _fine_departures(self) -> list[np.ndarray]:
        return self._departures(self.fine.traits)

    def _departures(self, traits: Traits) -> list[np.ndarray]:
        """For each trait, vectors that are about 1 long in normal images."""
        return [(traits[name] - mean) / scale for name, (mean, scale) in self._usual.items()]

    @cached_property
    def _usual(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        usual = {}
        for name in sorted(self.normal):
            normal = self.normal[name].astype(float)
            variance = normal.var(0)
            scale = np.sqrt(variance + variance.mean() + 1e-8)
            usual[name] = normal.mean(0), scale * max(np.sqrt((variance / scale**2).sum()), 1)
        return usual


def _say(departures: np.ndarray) -> np.ndarray:
    """N x 1: the share of each that is more than a normal image's."""
    return (1 - 1 / np.square(departures).sum(1, keepdims=True).clip(min=1)).clip(min=_LEAST_SAY)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)
