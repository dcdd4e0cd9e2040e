"""An evaluation as one self-contained HTML page."""

from jinja2 import Environment, PackageLoader

from oodflow.evaluation import plots
from oodflow.evaluation.evaluation import Evaluation, Extreme, ScoredSet
from oodflow.explain.overlays import overlay
from oodflow.explain.thumbnails import data_url, preview
from oodflow.scoring.reference import Reference
from oodflow.signals.kinds import LIKELIHOOD, key_of

_PICTURE_SIDE = 512


def render(evaluation: Evaluation, reference: Reference, normal: ScoredSet, strange: list[ScoredSet]) -> str:
    sets, threshold = [normal, *strange], reference.threshold(evaluation.alpha)
    charts = {
        "Scores": plots.histograms(sets, [each.scores for each in sets], "score", threshold),
        "ROC curves": plots.roc_curves(normal, strange),
        "Calibration": plots.calibration(normal, len(reference.calibration_scores)),
    }
    for space in evaluation.strange[0].signed_bhattacharyya:
        columns = [each.values[key_of(space, LIKELIHOOD)] for each in sets]
        charts[f"Likelihood in {space}"] = plots.histograms(sets, columns, "log-likelihood, nats")
    template = Environment(loader=PackageLoader("oodflow", "evaluation"), autoescape=True).get_template("report.html")
    return template.render(evaluation=evaluation, charts=charts, normal=normal, strange=strange, picture=_picture)


def _picture(extreme: Extreme) -> str:
    frame = extreme.frame
    return data_url(overlay(preview(frame, _PICTURE_SIDE), extreme.result, frame.size, frame.box))
