"""Whether a run of images, taken together, has moved away from the calibration images."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import scipy
from pydantic import BaseModel, Field

from oodflow.scoring.reference import Reference
from oodflow.scoring.separation import signed_bhattacharyya
from oodflow.signals import kinds

WINDOW = 300
"""The most recent images that a live test uses, after repeats are discounted."""
HISTORY = 4096
"""The images to keep, repeats included, in order to fill a window."""

LEAST_COUNT = 20
_SIGNIFICANCE = 1e-4
_TAILS = np.array([0.0, 0.002, 0.01, 0.05, 0.25, 0.5])
"""Cuts through the calibration values, by the share beyond them, on either side."""
_MARGINS = np.array([0.5, 0.1, 0.1, 0.1, 0.1, 0.1])
"""Deviations by which a new value must pass each cut."""
_LEAST_EXCESS = 0.03 + 0.3 * _TAILS
"""By how much the share of images beyond each cut must grow."""
_TOLERATED_EXCESS = 0.005
"""The test grants this much. A camera that is checked all day would otherwise turn it into drift by luck."""
_LEAST_MEASURABLE = 0.2
"""Measurements are logarithms. This least deviation makes the margins at least 2%, and 10% at the outermost cut."""
_NOISE_MARGIN = 0.4
"""Noise must grow by half. On clean images a grey level or two, which nobody sees, moves its measurement by less."""
_REPEAT_DISTANCE = 0.1
REPEATS_AN_IMAGE = 32
"""So many repeats count as one image more, since a frozen camera must show."""
_PAIRED_IMAGES = 600


class Shift(BaseModel):
    signal: str
    direction: Literal["lower", "higher"]
    p_value: float
    share: float = Field(description="Of recent images, the share beyond the cut at which the change is clearest.")
    expected_share: float = Field(description="The same share of calibration images.")
    text: str


class Drift(BaseModel):
    drift: bool
    p_value: float = Field(description="Of the two-sample test, corrected for the number of comparisons.")
    count: int = Field(description="Images in the test, after repeats are discounted.")
    signed_bhattacharyya: dict[str, float] = Field(
        description="For each space, between the calibration and recent likelihoods; positive when recent are lower."
    )
    moved: list[Shift] = Field(description="What moved: measurements, then signals, each with the clearest first.")


class DriftTest:
    """Counts how many images lie beyond each of several cuts, here and in the calibration set, and compares the counts.

    Rows are images, with one column for each of `keys`.
    """

    def __init__(self, reference: Reference) -> None:
        self.keys = sorted(reference.calibration)
        self._signals = set(reference.statistics)
        self._normal = normal = np.stack([reference.calibration[key] for key in self.keys], 1)
        self._centre = np.median(normal, 0)
        spread = np.subtract(*np.quantile(normal, [0.84, 0.16], axis=0)) / 2
        self._spread = np.maximum(
            spread, [1e-9 if key in reference.statistics else _LEAST_MEASURABLE for key in self.keys]
        )
        both_ways = np.stack([-normal, normal])  # direction x image x key
        cuts = np.quantile(both_ways, 1 - _TAILS, axis=1, method="higher")  # cut x direction x key
        self._cuts = cuts + _MARGINS[:, None, None] * self._spread
        self._cuts += [_NOISE_MARGIN * (kinds.kind_of(key).name == "noise") for key in self.keys]
        self._normal_beyond = (both_ways > cuts[:, :, None]).sum(2)
        shuffled = np.random.default_rng(0).permutation(normal)
        self._independent_step = np.median(np.abs(np.diff(shuffled, axis=0)), 0)

    def rows(self, values: list[dict[str, float]]) -> np.ndarray:
        return np.array([[each[key] for key in self.keys] for each in values], np.float32).reshape(-1, len(self.keys))

    def assess(self, rows: np.ndarray, window: int | None = WINDOW) -> Drift:
        """Test a sequence, in which an image that is like the one before counts for less."""
        return self._test(self._without_repeats(rows)[-(window or 0) :], self._independence)

    def assess_set(self, rows: np.ndarray) -> Drift:
        """Test a set, whose order means nothing. Images that are alike count for less, wherever they lie in it."""
        return self._test(rows, self._distinctness)

    def _test(self, rows: np.ndarray, independence: Callable[[np.ndarray], float]) -> Drift:
        if len(rows) < LEAST_COUNT:
            return Drift(drift=False, p_value=1, count=len(rows), signed_bhattacharyya={}, moved=[])
        share = (np.stack([-rows, rows]) > self._cuts[:, :, None]).mean(2)
        expected = self._normal_beyond / len(self._normal)
        # A camera may linger anywhere within the normal range, but has no business outside it.
        count = len(rows) * np.where(_TAILS == 0, 1, independence(rows))[:, None, None]
        granted = self._normal_beyond + _TOLERATED_EXCESS * len(self._normal)
        tail = scipy.special.betainc(np.maximum(share * count, 1e-9), granted + 1, count / (count + len(self._normal)))
        p_values = np.minimum(1, tail * tail.size)
        evidence = np.where(share - expected >= _LEAST_EXCESS[:, None, None], p_values, 1)

        moved = []
        for column in np.flatnonzero(evidence.min((0, 1)) <= _SIGNIFICANCE):
            cut, higher = np.unravel_index(evidence[..., column].argmin(), evidence.shape[:2])
            key = self.keys[column]
            at = (cut, higher, column)
            words = kinds.comparative(key, bool(higher))
            passed = f"{100 * (1 - expected[at]):.3g}% of" if expected[at] else "all"
            moved.append(
                Shift(
                    signal=key,
                    direction="higher" if higher else "lower",
                    p_value=evidence[at],
                    share=share[at],
                    expected_share=expected[at],
                    text=f"{words} than {passed} normal images, in {share[at]:.0%} of these",
                )
            )
        return Drift(
            drift=bool(moved),
            p_value=p_values.min(),
            count=len(rows),
            signed_bhattacharyya=self._distances(rows),
            moved=sorted(moved, key=lambda shift: (shift.signal in self._signals, shift.p_value)),
        )

    def _without_repeats(self, rows: np.ndarray) -> np.ndarray:
        """The rows with each streak of near-identical images thinned to its first, and one in every 32."""
        z_scores = (rows - self._centre) / self._spread
        steps = np.diff(z_scores, axis=0, prepend=np.inf) / (1 + np.abs(z_scores))
        positions = np.arange(len(rows))
        streak_starts = np.maximum.accumulate(positions * ~self._are_repeats(steps))
        return rows[(positions - streak_starts) % REPEATS_AN_IMAGE == 0]

    def _are_repeats(self, steps: np.ndarray) -> np.ndarray:
        """Whether each step between two images is mere sensor noise, which jolts a signal or two but not most."""
        return np.sort(np.abs(steps), axis=1)[:, 2 * len(self.keys) // 3] <= _REPEAT_DISTANCE

    def _distinctness(self, rows: np.ndarray) -> float:
        """The effective share of independent images: one over the size of the average image's group of repeats."""
        # Different images look alike by chance, about as often as the calibration images do.
        repeats = max(0, self._repeat_share(rows) - self._repeat_share(self._normal)) * (len(rows) - 1)
        return max(1 / (1 + repeats), 1 / REPEATS_AN_IMAGE)

    def _repeat_share(self, rows: np.ndarray) -> float:
        """The share of pairs of rows that are near-identical, from a sample that their order does not affect."""
        sample = np.random.default_rng(0).permutation(rows[np.lexsort(rows.T)])[:_PAIRED_IMAGES]
        z_scores = (sample - self._centre) / self._spread
        first, second = np.triu_indices(len(sample), 1)
        return float(self._are_repeats((z_scores[first] - z_scores[second]) / (1 + np.abs(z_scores[first]))).mean())

    def _independence(self, rows: np.ndarray) -> float:
        """The effective share of independent images, (1 - r) / (1 + r), from how little each differs from the last.

        Brightness has its own say, since daylight can move slowly while all the rest jitters.
        """
        varying = self._independent_step > 0
        steps = np.median(np.abs(np.diff(rows, axis=0)), 0)[varying] / self._independent_step[varying]
        if not steps.size:
            return 1.0
        light = np.array([kinds.kind_of(key).name == "brightness" for key in self.keys])[varying]
        novelty = min(1.0, float(np.median(steps)), *steps[light]) ** 2
        return max(novelty / (2 - novelty), 1 / len(rows))

    def _distances(self, rows: np.ndarray) -> dict[str, float]:
        return {
            kinds.space_of(key): signed_bhattacharyya(self._normal[:, column], rows[:, column].astype(float))
            for column, key in enumerate(self.keys)
            if kinds.kind_of(key) is kinds.LIKELIHOOD
        }
