"""One measurement on each split of each photographed part, in this process or in several."""

import argparse
import multiprocessing
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import torch

from oodflow import Detector
from oodflow.config import Precision
from oodflow.evaluation.metrics import auroc
from parts import bench, judging
from parts.inspection import sets

Row = dict[str, float]
Measure = Callable[[sets.Part, int], Row]
"""From a part and the seed of a split to figures. With `--jobs` it is pickled."""


def add_options(options: argparse.ArgumentParser) -> None:
    options.add_argument("--part", action="append", choices=sets.PARTS, help="may be repeated; the default is all")
    options.add_argument("--splits", type=int, default=3)
    options.add_argument("--precision", choices=get_args(Precision), default="float32", help="of the presets")
    options.add_argument("--device", default="auto", help="of the presets: cpu or cuda:N")
    options.add_argument("--jobs", type=int, default=1, help="processes, which share the cores and the device")
    options.add_argument("--cache", type=Path, default=bench.CACHE, help="delete it after changing the fit")


def parts(arguments: argparse.Namespace) -> list[sets.Part]:
    return [sets.load(arguments.data, name) for name in dict.fromkeys(arguments.part or sets.PARTS)]


def fit_options(arguments: argparse.Namespace, preset: str, seed: int) -> dict:
    return {"preset": preset, "precision": arguments.precision, "device": arguments.device, "seed": seed}


def fitted(arguments: argparse.Namespace, preset: str, part: sets.Part, seed: int) -> tuple[Detector, float]:
    """The detector of one split, and the seconds that its fit took. `inspection.py` and `folders.py` share it."""
    name = f"{preset}-{part.name}-{seed}-{arguments.precision}"
    return judging.fitted(arguments.cache, name, part.split(seed)[0], **fit_options(arguments, preset, seed))


def on_each_split(arguments: argparse.Namespace, label: str, measure: Measure) -> dict[str, list[Row]]:
    """For each part, a row for each split."""
    tasks = [(part, seed) for seed in range(arguments.splits) for part in parts(arguments)]
    work = partial(_reported, label, measure)
    if arguments.jobs == 1:
        rows = list(map(work, tasks))
    else:
        threads = max(1, torch.get_num_threads() // arguments.jobs)
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
        with ProcessPoolExecutor(arguments.jobs, context, torch.set_num_threads, (threads,)) as pool:
            rows = list(pool.map(work, tasks))
    by_part = defaultdict(list)
    for (part, _), row in zip(tasks, rows, strict=True):
        by_part[part.name].append(row)
    return by_part


def ranking(good: np.ndarray, defective: np.ndarray) -> Row:
    """From scores. A peer needs labels for its threshold, so this takes the best one that the test images allow."""
    threshold = np.quantile(good, 0.98, method="inverted_cdf")
    return {"auroc": auroc(good, defective)[0], "caught_at_2_percent": np.mean(defective > threshold)}


def mean(rows: list[Row]) -> Row:
    """Each figure's mean over the rows that have it."""
    keys = dict.fromkeys(key for row in rows for key in row)
    return {key: float(np.mean([row[key] for row in rows if key in row])) for key in keys}


def _reported(label: str, measure: Measure, task: tuple[sets.Part, int]) -> Row:
    part, seed = task
    row = measure(part, seed)
    bench.say(f"{label}, {part.name}, split {seed}", row)
    return row
