"""A set of images against a detector's reference, by the test that a service runs on its traffic."""

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from oodflow.errors import InputError
from oodflow.fitting.sample import frame_hash
from oodflow.inputs.data import Data
from oodflow.monitoring.drift import LEAST_COUNT, REPEATS_AN_IMAGE, Drift, DriftTest
from oodflow.progress import Progress
from oodflow.scorer import Scorer

if TYPE_CHECKING:
    from oodflow.detector import Detector


class SetDrift(Drift):
    unreadable: int
    fitted_on: int = Field(description="Left out, since the detector's models flatter the images that they learned.")


def assess(model: "Detector", data: Data, progress: Progress) -> SetDrift:
    """Test the images for drift. Too few are an error, so that a pipeline's gate cannot pass for want of evidence.

    Only a video's frames have an order that means something. That of files does not affect the result.
    """
    test = DriftTest(model.record.reference)
    known = set(model.record.known_hashes.tolist())
    sequences = defaultdict[str | int, list[tuple[int, np.ndarray]]](list)
    errors = []
    fitted_on = 0
    for done, scored in enumerate(Scorer(model, pillow_only=True).stream(data), 1):
        progress("scored", done, 0)
        result = scored.result
        if isinstance(scored.source, InputError):
            errors.append(f" ({result.filename}: {scored.source})")
            continue
        content = frame_hash(scored.source)
        if content in known:
            fitted_on += 1
        else:
            # A video is one sequence, and so are the copies of one still image.
            sequence = content if result.time is None else result.filename.rpartition("#")[0]
            sequences[sequence].append((content, test.rows([scored.values])))
    by_content = sorted(sequences.values(), key=lambda sequence: sequence[0][0])
    if any(isinstance(name, str) for name in sequences):
        found = test.assess(np.concatenate([row for sequence in by_content for _, row in sequence]), window=None)
    else:
        rows = [row for copies in by_content for _, row in copies[::REPEATS_AN_IMAGE]]
        found = test.assess_set(np.concatenate([test.rows([]), *rows]))
    if found.count < LEAST_COUNT:
        repeats = sum(map(len, by_content)) - found.count
        raise InputError(
            f"the test for drift takes {LEAST_COUNT} different images that the fit has not seen, and there are "
            f"{found.count}: {repeats} repeat another, {fitted_on} were fitted on, "
            f"and {len(errors)} are unreadable{''.join(errors[:1])}"
        )
    return SetDrift(**dict(found), unreadable=len(errors), fitted_on=fitted_on)
