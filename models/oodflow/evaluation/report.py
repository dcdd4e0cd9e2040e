"""An evaluation as one self-contained HTML page."""

from datetime import UTC, datetime
from importlib.metadata import version

from jinja2 import Environment, PackageLoader

from oodflow.detector import Detector
from oodflow.evaluation import plots, wording
from oodflow.evaluation.evaluation import Evaluation, ScoredSet
from oodflow.evaluation.gallery import Example
from oodflow.explain.overlays import overlay
from oodflow.explain.thumbnails import data_url, preview
from oodflow.signals.kinds import LIKELIHOOD, key_of

_PICTURE_SIDE = 512


def render(evaluation: Evaluation, detector: Detector, normal: ScoredSet, strange: list[ScoredSet]) -> str:
    sets = [normal, *strange]
    reference = detector.record.reference
    threshold = reference.threshold(evaluation.alpha)
    charts = {
        "Scores": plots.histograms(sets, [each.scores for each in sets], "score", threshold),
        "ROC curves": plots.roc_curves(normal, strange),
        "Calibration": plots.calibration(normal, len(reference.calibration_scores)),
    }
    for space in evaluation.strange[0].signed_bhattacharyya:
        columns = [each.values[key_of(space, LIKELIHOOD)] for each in sets]
        charts[f"Likelihood in {space}"] = plots.histograms(sets, columns, "log-likelihood, nats")
    template = Environment(loader=PackageLoader("oodflow", "evaluation"), autoescape=True).get_template("report.html")
    return template.render(
        evaluation=evaluation,
        manifest=detector.manifest,
        charts=charts,
        normal=normal,
        strange=strange,
        picture=_picture,
        wording=wording,
        made=datetime.now(UTC),
        software=f"oodflow {version('oodflow')}",
    )


def _picture(example: Example) -> str:
    frame = example.frame
    return data_url(overlay(preview(frame, _PICTURE_SIDE), example.result, frame.size, frame.box))
