"""Default detectors fitted in each precision on the same images, and judged on the same sets."""

import argparse
import json
import os
import subprocess
import sys
from typing import get_args

import numpy as np

from oodflow import Detector
from oodflow.config import Precision
from oodflow.evaluation.metrics import auroc
from parts import bench, corruptions, judging
from parts.inspection import sets

_FITTED, _NORMAL, _STRANGE = 1500, 300, 100
_COMPARED, _ALPHA = 50, 0.05


def run(arguments: argparse.Namespace) -> dict:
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
        elsewhere[precision] = _elsewhere(arguments, options)
        bench.say(precision, found[precision] | elsewhere[precision])
    changes = {key: max(abs(row[name] - found["float32"][name]) for name in row) for key, row in found.items()}
    means = {precision: np.mean(list(row.values())) for precision, row in found.items()}
    return {"auroc": found, "mean_auroc": means, "largest_auroc_change": changes, "on_other_hardware": elsewhere}


def _scores(detector: Detector, images: list) -> np.ndarray:
    return np.array([result.score for result in detector.score(images)])


def _elsewhere(arguments: argparse.Namespace, options: dict) -> dict:
    """How far the scores of good and defective screws move in a process held to AVX2, with no VNNI and no bfloat16."""
    fitted, good = (part := sets.load(arguments.data, "screw")).split(0)
    detector, _ = judging.fitted(arguments.cache, f"screw-balanced-{options['precision']}", fitted, **options)
    command = [
        sys.executable,
        "-m",
        "oodflow_cli",
        "score",
        detector.name,
        *good[:_COMPARED],
        *part.defective[:_COMPARED],
    ]
    command += ["--format", "jsonl", "--store", arguments.cache / "store"]
    (here, p_here), (there, p_there) = (
        np.array(
            [
                (row["score"], row["p_value"])
                for row in map(json.loads, subprocess.check_output(command, env=env).splitlines())
            ]
        ).T
        for env in (None, os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"})
    )
    return {
        "images": len(here),
        "mean_score_change": np.abs(here - there).mean(),
        "largest_score_change": np.abs(here - there).max(),
        "changed_verdicts": np.sum((p_here <= _ALPHA) != (p_there <= _ALPHA)),
    }
