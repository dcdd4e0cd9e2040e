"""A Fashion-MNIST detector with `--density pcf`, beside the demo, which has CFM and is fitted on the same images."""

import argparse
import time
from collections import defaultdict

import numpy as np

from oodflow import Detector, Store
from oodflow.explain.image_grid import contact_sheet
from oodflow.runtimes.training import Stage
from oodflow.scoring.spaces import contour_images
from parts import bench, judging

_BATCH = 256


def run(arguments: argparse.Namespace) -> dict:
    count, name, options = (500, "pcf-quick", {"epochs": 3}) if arguments.quick else (None, "pcf", {})
    images = bench.frames(arguments.fashion / "train-images-idx3-ubyte.gz", count)
    pcf, fit_seconds = judging.fitted(arguments.cache, name, images, spaces=["pixel-ae"], density="pcf", **options)
    detectors = {"pcf": pcf, "cfm": Store(arguments.cache / "store").load("demo")}
    normal, strange = bench.fashion_test(arguments, count), bench.frames(arguments.data / "mnist_test.npz", count)
    walks = contour_images([pcf.space()], 5, Stage())
    contact_sheet(walks.reshape(-1, *walks.shape[2:]), walks.shape[1]).save(arguments.pictures / "walks.png")
    speeds = _images_a_second(detectors, normal[:_BATCH])
    figures = {kind: judging.judge(each, normal, {"mnist": strange}) | speeds[kind] for kind, each in detectors.items()}
    ranks = np.bincount([result.local_rank for result in pcf.score(normal[:500], explain=True)])
    return figures | {"pcf_fit_seconds": fit_seconds, "images_by_local_rank": ranks.tolist()}


def _images_a_second(detectors: dict[str, Detector], frames: list[np.ndarray]) -> dict[str, dict[str, float]]:
    seconds = {kind: defaultdict(list) for kind in detectors}
    for _ in range(9):
        for kind, detector in detectors.items():
            space = detector.space()
            for what, work, given in (
                ("likelihoods_a_second", space.density.log_density, space.embeddings(bench.framed(frames), Stage())),
                ("images_a_second", detector.score, frames),
                ("single_images_a_second", detector.score, frames[:1]),
            ):
                started = time.perf_counter()
                work(given)
                seconds[kind][what].append((time.perf_counter() - started) / len(given))
    return {kind: {what: 1 / np.median(each) for what, each in found.items()} for kind, found in seconds.items()}
