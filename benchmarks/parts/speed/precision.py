"""Default detectors fitted in each precision on the same images, and judged on the same sets."""

import argparse
import json
import os
import subprocess
import sys
from typing import get_args

import numpy as np

from oodflow import Detector
from oodflow.evaluation.metrics import auroc
from oodflow.plan import Precision
from parts import bench, corruptions, feature_cache, judging

_FITTED, _NORMAL, _STRANGE = 1500, 300, 100
_TILES_FITTED, _TILE_SPLITS = 100, 5
_COMPARED = 48


def run(arguments: argparse.Namespace) -> dict:
    feature_cache.install(arguments.cache / "features")
    test = bench.frames(arguments.data / "cifar10_test.npz")
    strange = {
        name: bench.frames(arguments.data / f"{name}_test.npz", _STRANGE) for name in ("svhn", "cifar100", "dtd")
    }
    strange |= {name: corruptions.apply(spoil, test[-_STRANGE:]) for name, spoil in corruptions.MAIN.items()}
    training, found, elsewhere = bench.frames(arguments.data / "cifar10_train.npz", _FITTED), {}, {}
    for precision in get_args(Precision):
        options = {"precision": precision, "device": arguments.device}
        detector, _ = judging.fitted(arguments.cache, f"cifar10-{precision}", training, **options)
        normal = _scores(detector, test[:_NORMAL])
        found[precision] = {name: auroc(normal, _scores(detector, images))[0] for name, images in strange.items()}
        found[precision]["tiles"] = np.mean([_tiles(arguments, seed, options) for seed in range(_TILE_SPLITS)])
        elsewhere[precision] = _elsewhere(arguments, detector, test[:_COMPARED])
        bench.say(precision, found[precision] | elsewhere[precision])
    changes = {key: max(abs(row[name] - found["float32"][name]) for name in row) for key, row in found.items()}
    return {"auroc": found, "largest_auroc_change": changes, "on_other_hardware": elsewhere}


def _scores(detector: Detector, images: list) -> np.ndarray:
    return np.array([result.score for result in detector.score(images)])


def _tiles(arguments: argparse.Namespace, seed: int, options: dict) -> float:
    good, defective = (sorted((arguments.data / "magnetic_tile" / part).rglob("*.jpg")) for part in ("good", "defect"))
    good = [good[index] for index in np.random.default_rng(seed).permutation(len(good))]
    name = f"tiles-{seed}-{options['precision']}"
    detector, _ = judging.fitted(arguments.cache, name, good[:_TILES_FITTED], seed=seed, **options)
    return auroc(_scores(detector, good[_TILES_FITTED:]), _scores(detector, defective))[0]


def _elsewhere(arguments: argparse.Namespace, detector: Detector, images: list[np.ndarray]) -> dict:
    """How far scores move in a process that is denied both reduced precisions, and so multiplies in float32."""
    np.save(file := arguments.cache / "compared.npy", np.stack(images))
    command = [sys.executable, "-m", "oodflow_cli", "score", detector.name, file, "--format", "jsonl"]
    command += ["--store", arguments.cache / "store"]
    here, there = (
        np.array([json.loads(line)["score"] for line in subprocess.check_output(command, env=env).splitlines()])
        for env in (None, os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "default"})
    )
    return {"mean_score_change": np.abs(here - there).mean(), "largest_score_change": np.abs(here - there).max()}
