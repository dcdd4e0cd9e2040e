"""A set of images against a detector's reference, by the test that a service runs on its traffic."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from oodflow.errors import InputError
from oodflow.fitting.sample import frame_hash
from oodflow.inputs.data import Data
from oodflow.monitoring.drift import LEAST_COUNT, Drift, DriftTest
from oodflow.progress import Progress
from oodflow.scorer import Scorer

if TYPE_CHECKING:
    from oodflow.detector import Detector


class SetDrift(Drift):
    unreadable: int
    fitted_on: int = Field(description="Left out, since the detector's models flatter the images that they learned.")


def assess(model: "Detector", data: Data, progress: Progress) -> SetDrift:
    """Too few images are an error, so that a pipeline's gate cannot pass for want of evidence."""
    test, known = DriftTest(model.record.reference), set(model.record.known_hashes.tolist())
    rows, unreadable, fitted_on, cause = [test.rows([])], 0, 0, ""
    for done, (result, frame, values, *_) in enumerate(Scorer(model).stream(data), 1):
        progress("scored", done, 0)
        if isinstance(frame, InputError):
            unreadable, cause = unreadable + 1, cause or f" ({result.filename}: {frame})"
        elif frame_hash(frame) in known:
            fitted_on += 1
        else:
            rows.append(test.rows([values]))
    found = test.assess(np.concatenate(rows), window=None)
    if found.count < LEAST_COUNT:
        raise InputError(
            f"the test for drift takes {LEAST_COUNT} different images that the fit has not seen, and there are "
            f"{found.count}: {len(rows) - 1 - found.count} repeat the one before, {fitted_on} were fitted on, "
            f"and {unreadable} are unreadable{cause}"
        )
    return SetDrift(**dict(found), unreadable=unreadable, fitted_on=fitted_on)
