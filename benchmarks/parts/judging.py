"""Fitting once, and judging a detector and its peers on labelled sets."""

import json
import time
from pathlib import Path

import numpy as np
import torch
from scipy.stats import betabinom

from oodflow import Detector, Store
from oodflow.evaluation.evaluation import Judge
from oodflow.evaluation.metrics import auroc
from oodflow.runtimes.training import Stage
from oodflow.scoring.conformal import flagged_ranks
from oodflow.signals.kinds import NEIGHBOURS, key_of
from parts import bench, peers


def fitted(cache: Path, name: str, images: object, **options: object) -> tuple[Detector, float]:
    """The detector and the seconds that its fit took. Both are kept; delete the cache after changing the fit."""
    store = Store(cache / "store")
    timing = cache / f"{name}.json"
    if not timing.exists():
        bench.say("fitting", name)
        started = time.perf_counter()
        store.save(Detector.fit(images, checkpoints=cache / "checkpoints" / name, **options), name)
        timing.write_text(json.dumps(time.perf_counter() - started))
    return store.load(name, device=options.get("device", "auto")), json.loads(timing.read_text())


def judge(detector: Detector, normal: list, strange: dict[str, list], with_peers: bool = False) -> dict:
    inside = (scoring := Judge(detector)).score("normal", normal, normal=True)
    rivals = _rivals(detector, normal) if with_peers else None
    figures = {"normal_images": len(normal), "false_alarms": _false_alarms(detector, inside.p_values), "against": {}}
    for name, images in strange.items():
        (found,) = scoring.summarise(inside, [scoring.score(name, images)]).strange
        row = found.model_dump(include={"count", "auroc", "auroc_interval", "signed_bhattacharyya", "signal_auroc"})
        figures["against"][name] = row | ({"peer_auroc": rivals(images)} if rivals else {})
        bench.say(name, figures["against"][name])
    return figures | {"flow_gain_nats": _flow_gains(detector, normal)}


def features(detector: Detector, frames: list[np.ndarray]) -> np.ndarray:
    return detector.space("dinov2").embeddings(bench.framed(frames), Stage()).cpu().numpy()


def _rivals(detector: Detector, normal: list):
    scorers = peers.on_features(detector.network.scorers[key_of("dinov2", NEIGHBOURS)].known.cpu().numpy())
    inside = features(detector, normal)
    normal_scores = {name: score(inside) for name, score in scorers.items()}

    def against(images: list) -> dict[str, float]:
        outside = features(detector, images)
        return {name: auroc(normal_scores[name], score(outside))[0] for name, score in scorers.items()}

    return against


def _false_alarms(detector: Detector, p_values: np.ndarray) -> dict:
    """Both sets are finite, so an honest detector's count is beta-binomial."""
    calibration, found = detector.record.manifest.images.calibration, {}
    for alpha in (0.01, 0.05):
        if rank := flagged_ranks(alpha, calibration):
            low, high = np.array(betabinom.interval(0.95, len(p_values), rank, calibration + 1 - rank)) / len(p_values)
            share = float((p_values <= alpha).mean())
            found[str(alpha)] = {"share": share, "interval_95": [low, high], "within": bool(low <= share <= high)}
    return found


@torch.no_grad()
def _flow_gains(detector: Detector, normal: list) -> dict:
    gains = {}
    for space in map(detector.space, detector.spaces):
        embeddings = space.embeddings(bench.framed(normal[:1000]), Stage())
        gain = space.density.log_density(embeddings) - space.density.gaussian_log_density(embeddings)
        gains[space.name] = {"mean": float(gain.mean()), "standard_error": float(gain.std()) / len(gain) ** 0.5}
    return gains
