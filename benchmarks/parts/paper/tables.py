"""The paper's tables 2 to 5, and its figures 1, 2, 5, 8 and 9."""

import numpy as np
import torch
from matplotlib.figure import Figure

from oodflow.encoders.backbone import BackboneEncoder
from oodflow.evaluation import charts
from oodflow.images.sheets import contact_sheet
from oodflow.research.frechet import Embedder, frechet_distance
from oodflow.research.lda import SetClassifier
from oodflow.research.likelihoods import log_likelihoods, shuffled_sets
from oodflow.runtimes.training import Stage
from oodflow.spaces.sampling import sample_features
from oodflow.spaces.space import Space
from oodflow.verdicts.separation import signed_bhattacharyya
from parts import bench
from parts.paper.study import OPPONENTS, Study, distances

_SEEDS = (0, 1, 2)
_CLASSIFIER_COUNTS = {"fast": (2000, 500), "paper": (None, None)}
"""Images to fit on and to test. A CPU takes a twentieth of a second over each."""
_NATS = "log-likelihood, nats"


def likelihoods(study: Study, space: str) -> dict:
    return _table(
        study, space, {name: [study.detector(name, space)._model.ensemble.space()] for name in study.names}, None
    )


def classifier(study: Study) -> dict:
    """The features are computed once, which makes three seeds cheap."""
    _remember_features()
    space, (most, tested) = f"efficientnet:{study.arguments.classifier}", _CLASSIFIER_COUNTS[study.arguments.recipe]
    fits = {
        name: [study.detector(name, space, seed, most)._model.ensemble.space() for seed in _SEEDS] for name in OPPONENTS
    }
    features = {
        name: fits[name][0].encode_all(bench.framed(study.training(name, most)), Stage()).cpu().numpy() for name in fits
    }
    lda = SetClassifier(features)
    study.save(charts.scatter(charts.new_axes(), lda.projections(), "discriminant").figure, "lda")
    shares = {
        name: _spread(
            [
                lda.share(name, sample_features(each, 2000, seed, Stage()).cpu().numpy())
                for seed, each in enumerate(spaces)
            ]
        )
        for name, spaces in fits.items()
    }
    return {"distances": _table(study, "classifier", fits, tested), "lda": lda.accuracy, "lda_on_samples": shares}


def shuffle(study: Study) -> dict:
    name, figures = "fashion" if study.quick else "cifar10", {}
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    sets = {"whole": (whole := bench.framed(study.test[name]))} | shuffled_sets(whole, 0)
    for space, axes in zip(("pixels", "pixel-ae"), figure.subplots(1, 2), strict=True):
        fitted = study.detector(name, space)._model.ensemble.space()
        found = [(label, log_likelihoods(fitted, frames, Stage())) for label, frames in sets.items()]
        charts.histograms(axes, found, _NATS).set_title(f"{name} in {space}")
        figures[space] = {label: signed_bhattacharyya(found[0][1], each) for label, each in found[1:]}
    study.save(figure, "shuffle")
    return figures


def samples(study: Study) -> dict:
    """Few images inflate the distance, so real test images give the floor at the same count."""
    count, detectors = study.arguments.samples, {name: study.detector(name, "pixel-ae") for name in study.names}
    drawn = {name: detector.sample(count) for name, detector in detectors.items()}
    contact_sheet(np.concatenate([each[:12] for each in drawn.values()]), 12).save(study.pictures / "samples.png")
    embed, figures = Embedder(detectors["fashion"]._model.ensemble.space().device), {}
    for name, images in drawn.items():
        sets = {"samples": bench.framed(images), "real": bench.framed(study.test[name][:count])}
        reference = embed(bench.framed(study.training(name, count)), Stage())
        figures[name] = {label: frechet_distance(reference, embed(each, Stage())) for label, each in sets.items()}
        bench.say(name, figures[name])
    return {"features": embed.name, "count": count, **figures}


def _table(study: Study, title: str, fits: dict[str, list[Space]], tested: int | None) -> dict:
    figure, table = Figure(figsize=(3 * len(fits), 2.6), layout="constrained"), {}
    for (name, spaces), axes in zip(fits.items(), figure.subplots(1, len(fits), squeeze=False)[0], strict=True):
        pair = {each: bench.framed(study.test[each][:tested]) for each in (name, OPPONENTS[name])}
        rows = [distances(space.density, *(space.encode_all(f, Stage()) for f in pair.values())) for space in spaces]
        table[name] = {key: _spread([row[key] for row in rows]) for key in rows[0]}
        found = [(each, log_likelihoods(spaces[0], frames, Stage())) for each, frames in pair.items()]
        charts.histograms(axes, found, _NATS).set_title(f"{title}, fitted on {name}", fontsize="medium")
        bench.say(f"{title}, {name}", table[name])
    study.save(figure, title)
    return table


def _spread(values: list[float]) -> dict | float:
    return {"mean": np.mean(values), "deviation": np.std(values, ddof=1)} if len(values) > 1 else values[0]


def _remember_features() -> None:
    compute, known = BackboneEncoder.as_squares, {}

    def features(backbone: BackboneEncoder, frames: list) -> tuple[torch.Tensor, None]:
        keys = [(backbone.origin.source, frame.overview.tobytes()) for frame in frames]
        if any(key not in known for key in keys):
            known.update(zip(keys, compute(backbone, frames)[0], strict=True))
        return torch.stack([known[key] for key in keys]), None

    BackboneEncoder.as_squares = features
