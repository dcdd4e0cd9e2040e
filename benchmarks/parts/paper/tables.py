"""The paper's tables 2 to 5, and its figures 1, 2, 5, 6, 8 and 9."""

import numpy as np
import torch
from matplotlib.figure import Figure

from oodflow.evaluation import charts
from oodflow.explain.image_grid import contact_sheet
from oodflow.research.frechet import INCEPTION, frechet_distance
from oodflow.research.lda import SetClassifier
from oodflow.research.likelihoods import shuffled_sets
from oodflow.scoring.separation import signed_bhattacharyya
from parts import bench
from parts.paper.study import OPPONENTS, Study, log_densities

SPACES = ("pixels", "pixel-ae", "efficientnet", "perceptual-ae")
_LDA_SAMPLES = 2000
_NATS = "log-likelihood, nats"


def likelihoods(study: Study, space: str) -> dict:
    one_pair = space == "perceptual-ae" and study.arguments.recipe == "fast"
    names, counts = ["cifar10", "svhn"] if one_pair else study.names, study.counts(space)
    figure, table = Figure(figsize=(3 * len(names), 2.6), layout="constrained"), {}
    for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        fitted = study.fitted(name, space)
        pair = (name, OPPONENTS[name])
        codes = [fitted.encode(bench.framed(study.test[each][: counts.tested])) for each in pair]
        by_model = log_densities(fitted.density, *codes)
        gain = np.mean(by_model["flow"][0] - by_model["gaussian"][0])
        table[name] = {model: signed_bhattacharyya(*sets) for model, sets in by_model.items()}
        table[name]["flow_gain_nats"] = float(gain)
        found = list(zip(pair, by_model["flow"], strict=True))
        charts.histograms(axes, found, _NATS).set_title(f"{space}, fitted on {name}", fontsize="medium")
        bench.say(f"{space}, {name}", table[name])
    study.save(figure, space)
    return table


def lda(study: Study) -> dict:
    features = {name: study.training_features(name, "efficientnet") for name in OPPONENTS}
    classifier = SetClassifier({name: rows.cpu().numpy() for name, rows in features.items()})
    study.save(charts.scatter(charts.new_axes(), classifier.projections(), "discriminant").figure, "lda")
    shares = {}
    for name, rows in features.items():
        noise = torch.randn(_LDA_SAMPLES, rows.shape[1], generator=torch.Generator().manual_seed(0))
        drawn = study.fitted(name, "efficientnet").density.generate(noise.to(rows.device))
        shares[name] = classifier.share(name, drawn.cpu().numpy())
    return {"accuracy": classifier.accuracy, "samples_assigned": shares}


def shuffle(study: Study) -> dict:
    name, spaces = ("fashion", SPACES[:2]) if study.quick else ("cifar10", SPACES)
    figure, figures = Figure(figsize=(9, 1.6 * len(spaces)), layout="constrained"), {}
    for space, axes in zip(spaces, figure.subplots(len(spaces) // 2, 2).flat, strict=True):
        fitted, whole = study.fitted(name, space), bench.framed(study.test[name][: study.counts(space).shuffled])
        sets = {"whole": whole} | shuffled_sets(whole, 0)
        found = [(label, fitted.log_likelihoods(frames)) for label, frames in sets.items()]
        charts.histograms(axes, found, _NATS).set_title(f"{name} in {space}")
        figures[space] = {label: signed_bhattacharyya(found[0][1], each) for label, each in found[1:]}
    study.save(figure, "shuffle")
    return figures


def samples(study: Study) -> dict:
    """Few images inflate the distance, so real test images give the floor at the same count."""
    count, inception, figures = study.arguments.samples, study.encoder(f"hf:{INCEPTION}"), {}
    drawn = {name: study.detector(name, "pixel-ae").sample(count) for name in study.names}
    contact_sheet(np.concatenate([each[:12] for each in drawn.values()]), 12).save(study.pictures / "samples.png")
    for name, images in drawn.items():
        reference, *others = (
            inception(bench.framed(each)).double().cpu().numpy()
            for each in (study.training(name, count), images, study.test[name][:count])
        )
        figures[name] = dict(zip(("samples", "real"), (frechet_distance(reference, o) for o in others), strict=True))
        bench.say(name, figures[name])
    return {"count": count, **figures}
