"""The strangest of the images that a fit was given: "normal" folders are never clean."""

import numpy as np

from oodflow.fitting.sample import Example
from oodflow.scoring.reference import describe, weighted_surprises
from oodflow.signals.kinds import Values

_LISTED = 10


def strangest(groups: list[tuple[list[Example], Values]], weights: dict[str, float]) -> list[tuple[Example, float]]:
    """Models flatter their training images, so each image is ranked against its own group.

    A signal may cover only the start of a group.
    """
    found = []
    for examples, values in groups:
        scores = np.full(len(examples), -np.inf)
        for surprise in weighted_surprises(values, describe(values), weights).values():
            scores[: len(surprise)] = np.logaddexp(scores[: len(surprise)], surprise)
        found += [(examples[i], float(scores[i])) for i in np.argsort(-scores)[:_LISTED]]
    return sorted(found, key=lambda each: -each[1])[:_LISTED]
