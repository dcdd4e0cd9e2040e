"""Which map shows where an image is strange, and whether it is flagged for that place. Needs no torch."""

from typing import NamedTuple

import numpy as np

from oodflow.explain.reasons import Evidence
from oodflow.scoring.reference import Reference
from oodflow.signals import kinds

_WIDESPREAD = 0.1
_SPECK = 0.02
_CELLS_A_SPECK = 18
"""Patches overlap, so the smallest flaw heats up to this many."""
_TOWERING = (5, 0.5)
"""A peak above the first, in a map whose median is below the second, is a large flaw and no change of the whole."""
_DIFFUSE = (1.5, 0.2)
"""A peak below the first, in a map whose median is above the second, is only the top of a change of the whole."""
_TELLING_HEAT = 0.8
"""From here on, an image that is flagged as a whole is taken to be strange at its hottest place."""


class Place(NamedTuple):
    signal: str
    heat: np.ndarray
    local: bool
    """Whether the image is flagged for what this shows."""


def place_of(
    signal: str, heat: np.ndarray, maps: dict[str, np.ndarray], evidence: Evidence, reference: Reference, flagged: bool
) -> Place:
    """By `signal`, which made the anomaly map, unless the image is flagged for another signal that can say where."""
    if not flagged:
        return Place(signal, heat, False)
    leader = evidence.leader
    if _is_local(signal, heat, evidence):
        return Place(signal, heat, True)
    if leader in maps and leader != signal and not evidence.gross_change:
        usual, high = np.quantile(reference.calibration[leader], [0.5, 0.95])
        least = getattr(kinds.kind_of(leader), "least_spread", 1e-9)
        return Place(leader, (maps[leader] - usual) / max(high - usual, least), True)
    return Place(signal, heat, False)


def _is_local(signal: str, heat: np.ndarray, evidence: Evidence) -> bool:
    """Blur, noise or another subject makes patches strange too, but then the heat is widespread."""
    if signal not in evidence.strengths or evidence.flat_text:
        return False
    change = evidence.gross_change
    is_blurred = change is not None and change.name == "detail" and change.log_ratio < 0
    if heat.max() > _TOWERING[0] and np.median(heat) < _TOWERING[1] and not is_blurred:
        return True
    hot_cells = np.sum(heat > max(1, heat.max() / 2))
    widespread = hot_cells > max(_WIDESPREAD * heat.size, _CELLS_A_SPECK)
    if widespread and (change or evidence.shows_another_subject):
        return False
    if evidence.leader == signal:
        return True
    if change:
        return bool(heat.max() > 2 and hot_cells <= max(_SPECK * heat.size, _CELLS_A_SPECK))
    if heat.max() < _DIFFUSE[0] and np.median(heat) > _DIFFUSE[1]:
        return False
    has_other_cause = evidence.change_of_grain or kinds.is_pixel_space(kinds.space_of(evidence.leader))
    return bool(heat.max() > (1 if has_other_cause else _TELLING_HEAT))
