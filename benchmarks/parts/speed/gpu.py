"""A GPU from 1080p JPEGs to verdicts: a default fit, then throughput and latency in process and over HTTP."""

import argparse
import shutil
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch

from oodflow import Detector, Store
from oodflow.runtimes.devices import choose_device
from parts import bench, servers
from parts.speed import load, photographs
from parts.speed.timing import seconds

_FITTED = 100
_FRESH = 32
_FRAMES = {"float32": 512, "float16": 4096}
_CLIENTS = 128
_SINGLES = 100


def run(arguments: argparse.Namespace) -> dict:
    with ProcessPoolExecutor() as pool:
        files = list(pool.map(partial(photographs.file, arguments.cache, photographs.FULL_HD), range(_FITTED + _FRESH)))
    device = choose_device(arguments.device)
    fresh = [file.read_bytes() for file in files[_FITTED:]]
    figures = {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "kilobytes_a_file": np.mean([len(each) for each in fresh]) / 1024,
    }
    Detector.fit(files[:10], device=arguments.device)  # so that no timing pays for starting CUDA
    for precision, count in _FRAMES.items():
        figures[precision] = _in_process(
            arguments, files[:_FITTED], fresh, precision, _FRESH if arguments.quick else count
        )
        bench.say(precision, figures[precision])
    with servers.cluster(arguments, "gpu-float16") as cluster:
        port = cluster.serve().wait().port
        count = _FRESH if arguments.quick else _FRAMES["float16"]
        load.score(port, "gpu-float16", fresh, _CLIENTS, count // 4)
        figures["http"] = load.score(port, "gpu-float16", fresh, _CLIENTS, count).figures()
        figures["http_alone"] = load.score(port, "gpu-float16", fresh, 1, _SINGLES).figures()
    return figures


def _in_process(
    arguments: argparse.Namespace, fitted: list[Path], fresh: list[bytes], precision: str, count: int
) -> dict:
    name = f"gpu-{precision}"
    shutil.rmtree(arguments.cache / "store/detectors" / name, ignore_errors=True)
    store = Store(arguments.cache / "store")
    fit_seconds = seconds(lambda: store.save(Detector.fit(fitted, precision=precision, device=arguments.device), name))
    detector = store.load(name, device=arguments.device)
    frames = fresh * (count // len(fresh))
    detector.score(frames[: count // 4])
    return {
        "fit_seconds": fit_seconds,
        "frames_a_second": len(frames) / seconds(partial(detector.score, frames)),
        "single_ms": 1000 * np.median([seconds(partial(detector.score, each)) for each in fresh]),
    }
