"""Why an image got its score, in words that a technician can act on. Needs no torch."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oodflow.results import Reason
from oodflow.scoring.reference import Reference
from oodflow.signals import kinds
from oodflow.space_names import RESNET18

_LEAST_DEVIATION = 0.03
"""Measurements are logarithms, so this is a change of 3%."""
_GROSS = 2
_OVERWHELMING_LIGHT = 0.5
"""A change of light beyond this moves every other measurement too."""
_OVERWHELMING_DARK = -1.0
_OVERWHELMING_NOISE = 0.7
_FLAT = math.log(2.5 / 255)
_BLACK = math.log(16 / 255)
_OTHER_SUBJECT = 0.6
_OTHER_SURFACE = 0.38
"""Cosine distances from the nearest normal images."""
_OF_THE_SUBJECT = (kinds.LIKELIHOOD, kinds.NEIGHBOURS)
_DENSITIES = (kinds.LIKELIHOOD, kinds.PROFILE)
_PLAIN = (kinds.ARRANGEMENT, kinds.BLANK, kinds.SEAMS, kinds.PALETTE)


class Change(NamedTuple):
    """A measurement that lies outside the range of normal images."""

    size: float
    """In half-widths of that range."""
    key: str
    log_ratio: float

    @property
    def name(self) -> str:
        return kinds.kind_of(self.key).name

    @property
    def text(self) -> str:
        ratio = math.exp(self.log_ratio)
        words = kinds.comparative(self.key, ratio > 1)
        amount = f"{ratio:.0f} times" if ratio >= 3 else f"{min(abs(ratio - 1), 0.99 if ratio < 1 else 2):.0%}"
        fault = ""
        if self.name in ("detail", "noise"):
            fault = "noisy: " if ratio > 1 else "out of focus: "
        return f"{fault}{amount} {words} than normal images"


class Evidence(NamedTuple):
    """What is known of one image. Signals are listed by their strength, the strongest first."""

    values: dict[str, float]
    strengths: dict[str, float]
    surprises: dict[str, float]
    changes: list[Change]

    @classmethod
    def of(
        cls,
        reference: Reference,
        values: dict[str, float],
        strengths: dict[str, float],
        surprises: dict[str, float],
        threshold: float,
    ) -> "Evidence":
        """A density of pixels answers to everything, so it yields to a plainer signal that flags the image alone."""
        keys = sorted(strengths, key=lambda key: -strengths[key])
        plain = [key for key in keys if kinds.kind_of(key) in _PLAIN and strengths[key] > threshold]
        if plain and kinds.is_pixel_space(kinds.space_of(keys[0])):
            keys.insert(0, plain[0])
        ordered = {key: strengths[key] for key in keys}
        return cls(values, ordered, surprises, sorted(_changes(reference, values), reverse=True))

    @property
    def leader(self) -> str:
        return next(iter(self.strengths))

    @property
    def gross_change(self) -> Change | None:
        """Of exposure, focus or noise. Every signal answers to such a change, and none of them is its cause."""
        gross = [each for each in self.changes if each.size > _GROSS and each.name in ("brightness", "detail", "noise")]
        light = [each for each in gross if each.name == "brightness" and abs(each.log_ratio) > _OVERWHELMING_LIGHT]
        return next(iter(light + gross), None)

    @property
    def change_of_grain(self) -> Change | None:
        """Of focus or noise. The networks' signals of the whole image answer even to a slight one."""
        if kinds.is_pixel_space(kinds.space_of(self.leader)):
            return None
        return next((each for each in self.changes if each.name in ("detail", "noise")), None)

    @property
    def flat_text(self) -> str | None:
        measured = {kinds.kind_of(key).name: value for key, value in self.values.items()}
        if "contrast" not in measured or not self.changes or measured["contrast"] + measured["brightness"] > _FLAT:
            return None
        return "a black frame" if measured["brightness"] < _BLACK else "a blank frame"

    @property
    def hides_the_subject(self) -> bool:
        """In deep darkness or heavy noise, the usual subject looks like another one."""
        ratios = {each.name: each.log_ratio for each in self.changes}
        return ratios.get("brightness", 0) < _OVERWHELMING_DARK or ratios.get("noise", 0) > _OVERWHELMING_NOISE

    @property
    def shows_another_subject(self) -> bool:
        """By the network that knows subjects best. ResNet-18's early layers see less of them, and move less."""
        keys = [key for key in self.strengths if kinds.kind_of(key) is kinds.NEIGHBOURS]
        knowing = [key for key in keys if not key.startswith(RESNET18)]
        least = _OTHER_SUBJECT if knowing else _OTHER_SURFACE
        return any(self.values[key] > least and self.surprises[key] > 3 for key in knowing or keys)


def explain(reference: Reference, evidence: Evidence, local: bool, move: Callable[[], str | None]) -> list[Reason]:
    """One reason for each signal, the strongest first. The first says what is wrong with the image.

    `local` tells whether it is flagged for a place, and `move` whether the usual scene lies elsewhere in the frame.
    """
    reasons = [_ranked(reference, evidence, signal) for signal in evidence.strengths]
    change = _cause(evidence, local)
    if change:
        direction = "higher" if change.log_ratio > 0 else "lower"
        reasons[0] = reasons[0].model_copy(update={"measurement": change.name, "direction": direction})
    reasons[0].text = _diagnosis(evidence, change, local, move) or reasons[0].text
    return reasons


def _cause(evidence: Evidence, local: bool) -> Change | None:
    """A density says that an image is strange, but not how, so a measurement of its space speaks for it."""
    if local:
        return None
    leader = evidence.leader
    own = [each for each in evidence.changes if kinds.space_of(each.key) == kinds.space_of(leader)]
    of_density = own[0] if own and kinds.kind_of(leader) in _DENSITIES else None
    return evidence.gross_change or of_density or evidence.change_of_grain


def _diagnosis(evidence: Evidence, change: Change | None, local: bool, move: Callable[[], str | None]) -> str | None:
    leader = kinds.kind_of(evidence.leader)
    of_pixels = kinds.is_pixel_space(kinds.space_of(evidence.leader))
    if evidence.flat_text:
        return f"{evidence.flat_text}: {change.text}" if change else evidence.flat_text
    moved = move()
    if moved:
        return moved
    if evidence.shows_another_subject and not (local or evidence.hides_the_subject):
        return "another subject"
    if change:
        return change.text
    if leader is kinds.LIKENESS:
        return "a flaw here, like a known defect" if local else "like a known defect"
    if local and leader not in (kinds.ARRANGEMENT, kinds.BLANK):
        return "a flaw here"
    if of_pixels:
        return None
    if leader is kinds.COUNT:
        return "unusual as a whole: a part may be missing, extra or wrong"
    return "unusual as a whole" if leader in _OF_THE_SUBJECT else None


def _ranked(reference: Reference, evidence: Evidence, signal: str) -> Reason:
    """In terms of the share of normal images that this value passes."""
    kind = kinds.kind_of(signal)
    higher = True
    text = f"{kind.higher} than normal images"
    if signal in reference.calibration:
        normal = reference.calibration[signal]
        above = int(np.sum(normal < evidence.values[signal]))
        below = int(np.sum(normal > evidence.values[signal]))
        higher = above >= below
        percent = math.floor(1000 * max(above, below) / (len(normal) + 1)) / 10
        text = f"{kinds.comparative(signal, higher)} than {percent:g}% of normal images"
    direction = "higher" if higher else "lower"
    return Reason(
        signal=signal, surprise=evidence.surprises[signal], measurement=kind.name, direction=direction, text=text
    )


def _changes(reference: Reference, values: dict[str, float]) -> list[Change]:
    found = []
    for key, (low, middle, high) in reference.usual_measurements.items():
        value = values[key]
        if not low - _LEAST_DEVIATION <= value <= high + _LEAST_DEVIATION:
            reach = max(high - middle if value > middle else middle - low, 2 * _LEAST_DEVIATION)
            found.append(Change(abs(value - middle) / reach, key, value - middle))
    return found
