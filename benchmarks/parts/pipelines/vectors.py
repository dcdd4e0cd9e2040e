"""Embeddings of CIFAR-10 against those of three other sets. Each peer gets every setting, and keeps its best mean."""

import argparse
from functools import partial

import numpy as np
from sklearn.preprocessing import normalize

from oodflow import Detector
from oodflow.evaluation.metrics import auroc
from parts import bench


def run(arguments: argparse.Namespace) -> dict:
    from pyod.models.iforest import IForest
    from pyod.models.knn import KNN
    from pyod.models.lof import LOF

    sets = {
        name: rows.astype(np.float32) for name, rows in np.load(arguments.data / "dinov2_small_features.npz").items()
    }
    training, normal = sets.pop("cifar10_train")[: 500 if arguments.quick else None], sets.pop("cifar10_test")

    def judged(score, prepare=lambda rows: rows) -> dict[str, float]:
        inside = score(prepare(normal))
        found = {name: auroc(inside, score(prepare(rows)))[0] for name, rows in sets.items()}
        return found | {"mean": np.mean([*found.values()])}

    detector = Detector.fit(training, spaces=["vectors"], device=arguments.device)
    figures = {"oodflow": judged(lambda rows: np.array([result.score for result in detector.score(rows)]))}
    figures["oodflow"]["false_alarms_at_0.05"] = np.mean([each.ood for each in detector.score(normal, alpha=0.05)])
    bench.say("oodflow", figures["oodflow"])
    peers = {
        "knn": {f"k={k}": partial(KNN, n_neighbors=k) for k in (1, 5, 20)},
        "lof": {f"k={k}": partial(LOF, n_neighbors=k) for k in (20, 100)},
        "isolation forest": {"300 trees": partial(IForest, 300, random_state=0)},
    }
    for peer, settings in peers.items():
        tried = {
            f"{setting}, {form}": judged(make().fit(prepare(training)).decision_function, prepare)
            for setting, make in settings.items()
            for form, prepare in (("as given", lambda rows: rows), ("unit length", normalize))
        }
        best = max(tried, key=lambda setting: tried[setting]["mean"])
        figures[peer] = tried[best] | {"setting": best}
        bench.say(peer, {setting: found["mean"] for setting, found in tried.items()})
    return figures
