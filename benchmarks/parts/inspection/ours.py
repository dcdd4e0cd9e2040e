"""One preset on one split of one part."""

import numpy as np

from oodflow import Detector
from oodflow.evaluation.evaluation import Judge
from oodflow.evaluation.masks import Masks
from oodflow.evaluation.metrics import auroc
from oodflow.inputs.decode import upright_image
from oodflow.inputs.limits import DEFAULT_LIMITS
from parts import corruptions
from parts.inspection.sets import Part

ALPHA = 0.05
_SPOILT = 20
_SPOILERS = {"blur": corruptions.blur(3), "noise": corruptions.noise(15), "dark": corruptions.MAIN["dark"]}


def figures(detector: Detector, part: Part, seed: int, spoil: bool) -> dict[str, float]:
    good = part.split(seed)[1]
    judge = Judge(detector, ALPHA, Masks(str(part.masks), DEFAULT_LIMITS) if part.masks else None)
    normal = judge.score("good", good, normal=True)
    evaluation = judge.summarise(normal, [judge.score("defective", part.defective)])
    (found,) = evaluation.strange
    row = {"auroc": found.auroc, "caught": found.flagged, "false_alarms": evaluation.normal.flagged}
    row |= found.signal_auroc | (found.location.model_dump() if found.location else {})
    for name, spoiler in _SPOILERS.items() if spoil else ():
        images = [np.asarray(upright_image(path.read_bytes()).convert("RGB")) for path in good[:_SPOILT]]
        results = detector.score(corruptions.apply(spoiler, images), alpha=ALPHA)
        row[f"{name}_auroc"] = auroc(normal.scores, np.array([result.score for result in results]))[0]
        row[f"{name}_caught"] = np.mean([result.ood for result in results])
        row[f"{name}_boxed"] = np.mean([bool(result.regions) for result in results])
    return row
