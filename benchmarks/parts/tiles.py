"""The magnetic tiles: real photographs, few of them, with small defects."""

import time
from pathlib import Path

import numpy as np
from PIL import Image

from oodflow import Detector
from oodflow.evaluation.evaluation import ScoredSet, summarise
from oodflow.evaluation.metrics import auroc
from oodflow.images.decode import decode
from parts import bench, corruptions, judging, peers

_FITTED = 100
_MASK_SIDE = 64


def run(folder: Path, splits: int, patchcore_backbone: str | None) -> dict:
    good = [_full_size(path) for path in sorted((folder / "good").iterdir())]
    paths = sorted((folder / "defect").rglob("*.jpg"))
    defective = [decode(path.read_bytes()) for path in paths]
    masks = [_mask(next((folder / "masks").rglob(f"{path.stem}.*"))) for path in paths]
    rows = [_split(good, defective, masks, seed, patchcore_backbone) for seed in range(splits)]
    mean = {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}
    return {"splits": splits, "mean": mean, "auroc_by_split": [row["auroc"] for row in rows]}


def _split(good: list, defective: list, masks: list, seed: int, patchcore_backbone: str | None) -> dict[str, float]:
    order = np.random.default_rng(seed).permutation(len(good))
    training, held_out = ([good[index] for index in part] for part in (order[:_FITTED], order[_FITTED:]))
    started = time.perf_counter()
    detector = Detector.fit(training, seed=seed)
    row = {"fit_seconds": time.perf_counter() - started}

    spoilt = {
        "blur_3": corruptions.apply(corruptions.blur(3), held_out),
        "noise_15": corruptions.apply(corruptions.noise(15), held_out),
    }
    sets = [ScoredSet.of(detector, name, images) for name, images in {"defects": defective, **spoilt}.items()]
    evaluation = summarise(detector, detector.alpha, ScoredSet.of(detector, "good", held_out), sets)
    defects, *others = evaluation.strange
    row |= {"auroc": defects.auroc, "auroc_low": defects.auroc_interval[0], "auroc_high": defects.auroc_interval[1]}
    row |= defects.signal_auroc | {f"{each.name}_auroc": each.auroc for each in others}
    row |= {"alpha": detector.alpha, "good_flagged": evaluation.normal.flagged, "defects_flagged": defects.flagged}

    training, test = [decode(image) for image in training], [decode(image) for image in held_out] + defective
    truth = np.stack([np.zeros_like(masks[0])] * len(held_out) + masks)
    maps = [np.array(result.heatmap.values, np.float32) for result in detector.score(test, explain=True)]
    row["pixel_auroc"] = _pixel_auroc(maps, truth)
    found = judging.features(detector, test)
    rivals = {name: score(found) for name, score in peers.on_features(judging.features(detector, training)).items()}
    if patchcore_backbone:
        rivals["patchcore"], maps = peers.PatchCore(patchcore_backbone).fit_and_score(training, test)
        row["patchcore_pixel_auroc"] = _pixel_auroc(maps, truth)
    row |= {name: auroc(scores[: len(held_out)], scores[len(held_out) :])[0] for name, scores in rivals.items()}
    bench.say(f"tiles, split {seed}", row)
    return row


def _full_size(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path).convert("RGB"))


def _mask(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path).convert("L").resize((_MASK_SIDE, _MASK_SIDE), Image.Resampling.BOX)) > 127


def _pixel_auroc(maps: list, truth: np.ndarray) -> float:
    size = (_MASK_SIDE, _MASK_SIDE)
    heat = np.stack([Image.fromarray(each).resize(size, Image.Resampling.BILINEAR) for each in maps])
    return auroc(heat[~truth], heat[truth])[0]
