"""The images that a detector keeps for its lessons, as values and descriptors. Needs no torch."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Self

import numpy as np

from oodflow.signals.kinds import Values

Descriptors = dict[str, np.ndarray]
"""N rows under each key: what images show, in terms that no lesson changes."""

HASH = "hash"
FOLD = "fold"
KIND = "kind"
NO_KIND = -1


@dataclass(frozen=True)
class Examples:
    values: Values = field(default_factory=dict)
    descriptors: Descriptors = field(default_factory=dict)
    labels: dict[str, np.ndarray] = field(default_factory=dict)
    """N whole numbers under `HASH`, `FOLD` or `KIND`."""

    def __len__(self) -> int:
        return len(next(iter((self.descriptors or self.values).values()), ()))

    def __getitem__(self, rows: np.ndarray | list[int]) -> Self:
        return type(self)(*({key: each[rows] for key, each in part.items()} for part in self._parts()))

    def __add__(self, other: Self) -> Self:
        if not (self and other):
            return self or other
        joined = (
            {key: np.concatenate([column, theirs[key]]) for key, column in ours.items()}
            for ours, theirs in zip(self._parts(), other._parts(), strict=True)
        )
        return type(self)(*joined)

    def without(self, hashes: list[int]) -> Self:
        return self[~np.isin(self.labels[HASH], hashes)] if HASH in self.labels else self

    def _parts(self) -> list[dict[str, np.ndarray]]:
        return [self.values, self.descriptors, self.labels]


@dataclass(frozen=True)
class Feedback:
    """The calibration images, scored as held out, and the images that were taught as fine or as defects."""

    normal: Examples = field(default_factory=Examples)
    fine: Examples = field(default_factory=Examples)
    defects: Examples = field(default_factory=Examples)

    def arrays(self) -> dict[str, np.ndarray]:
        arrays: dict[str, np.ndarray] = {}
        for group in fields(self):
            for part in fields(Examples):
                own = getattr(getattr(self, group.name), part.name)
                arrays |= {f"{group.name}|{part.name}|{key}": np.ascontiguousarray(each) for key, each in own.items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        feedback = cls()
        for name in sorted(arrays):
            group, part, key = name.split("|", 2)
            getattr(getattr(feedback, group), part)[key] = arrays[name]
        return feedback

    @cached_property
    def image_keys(self) -> list[str]:
        """Of the descriptors that are one vector for the whole image."""
        return sorted(key for key in self.normal.descriptors if not key.startswith("hot/"))

    @cached_property
    def usual(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each of those, a mean and a scale that make it a vector of about unit length in normal images."""
        usual = {}
        for key in self.image_keys:
            normal = self.normal.descriptors[key].astype(float)
            variance = normal.var(0)
            scale = np.sqrt(variance + variance.mean() + 1e-8)
            usual[key] = normal.mean(0), scale * max(np.sqrt((variance / scale**2).sum()), 1)
        return usual

    def departures(self, examples: Examples) -> list[np.ndarray]:
        """For each descriptor of the whole image, how these images differ from normal ones."""
        return [(examples.descriptors[key] - mean) / scale for key, (mean, scale) in self.usual.items()]
