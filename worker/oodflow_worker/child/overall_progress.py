"""One figure for the progress of a whole fit or lesson, and the time left, from the reports of its stages."""

import re
import time
from typing import NamedTuple, Self

from oodflow.config import FitConfig
from oodflow.fitting.split import FOLDS, PLAIN_FROM, may_cross
from oodflow.space_names import PIXEL_AE

_LEAST_WORK_FOR_A_FORECAST = 0.05
_SAVING = 3
"""The weight of what follows the last stage."""


class Phase(NamedTuple):
    stage: str
    """A pattern for the name of the stage that measures it. A stage that no phase matches leaves the figure alone."""
    weight: float
    """Its usual percentage of the time on a CPU."""
    runs: int = 1


class OverallProgress:
    """Phases come in order. One that a job skips counts as done, but not as work that the time so far has paid for.

    >>> progress = OverallProgress([Phase("reading", 47), Phase("training", 50)], images=10)
    >>> progress.advance("training", 30, 60)
    >>> progress.fraction
    0.72
    """

    def __init__(self, phases: list[Phase], images: int) -> None:
        self._phases = phases
        self._images = images
        self._started = time.monotonic()
        self._last_report = ("", 0, 0)
        self._phase = 0
        self._measuring = False
        self._runs_begun = [0] * len(phases)
        self._run_share = 0.0

    @classmethod
    def of_fit(cls, config: FitConfig, images: int) -> Self:
        rounds = FOLDS if images < PLAIN_FROM and may_cross(config) else 1
        reading = Phase("^reading$", 1)
        if config.paper or config.density == "pcf":
            return cls([reading, Phase(": flow$", 90), Phase(": calibration$", 6)], images)
        autoencoder = Phase(": autoencoder$", 17, rounds)
        if config.spaces == (PIXEL_AE,):
            return cls([reading._replace(weight=0.2), autoencoder._replace(weight=96)], images)
        pretrained = [Phase(f"^(?!{PIXEL_AE}).*: features$", 42), Phase(": patches$", 23, rounds)]
        return cls([reading, Phase("^variants$", 2), *pretrained, autoencoder, Phase("^planted", 12)], images)

    @classmethod
    def of_lesson(cls, images: int) -> Self:
        return cls([Phase("^score$", 20), Phase("^patches$", 35), Phase("^score$", 42, runs=3)], images)

    def advance(self, stage: str, done: int, total: int) -> None:
        last_stage, last_done, last_total = self._last_report
        self._last_report = (stage, done, total)
        if stage != last_stage or total != last_total or done < last_done:
            self._begin_run(stage)
        if self._measuring:
            self._run_share = min(1, done / (total or self._images or 1))

    @property
    def fraction(self) -> float:
        """From 0 to nearly 1. It never falls."""
        passed = sum(phase.weight for phase in self._phases[: self._phase])
        return round((passed + self._work_in_phase) / self._total, 4)

    @property
    def seconds_left(self) -> int | None:
        """None until enough has been done to tell."""
        earlier = zip(self._phases[: self._phase], self._runs_begun, strict=False)
        worked = sum(phase.weight * runs / phase.runs for phase, runs in earlier) + self._work_in_phase
        if worked < _LEAST_WORK_FOR_A_FORECAST * self._total:
            return None
        seconds_a_weight = (time.monotonic() - self._started) / worked
        return round(seconds_a_weight * (1 - self.fraction) * self._total)

    @property
    def _total(self) -> float:
        return sum(phase.weight for phase in self._phases) + _SAVING

    @property
    def _work_in_phase(self) -> float:
        phase = self._phases[self._phase]
        runs_done = max(0, self._runs_begun[self._phase] - 1) + self._run_share
        return phase.weight * runs_done / phase.runs

    def _begin_run(self, stage: str) -> None:
        if self._measuring:  # training may stop before its last step
            self._run_share = 1
        self._measuring = False
        for index, phase in enumerate(self._phases[self._phase :], self._phase):
            if re.search(phase.stage, stage) and self._runs_begun[index] < phase.runs:
                self._phase = index
                self._runs_begun[index] += 1
                self._measuring = True
                return
