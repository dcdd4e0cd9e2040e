"""The presets beside anomalib's detectors, all fitted on the same 100 screws, from files to verdicts."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from oodflow import Detector
from oodflow.config import PRESETS
from parts import bench, judging
from parts.inspection import sets
from parts.inspection.peers import new_module
from parts.speed import peers
from parts.speed.timing import in_turns, seconds

_TIMED = 16
_PEERS = ("patchcore", "padim")


def run(arguments: argparse.Namespace) -> dict:
    part = sets.load(arguments.data, "screw")
    fitted, files = part.split(0)[0], part.split(0)[1][: _TIMED // 2] + part.defective[: _TIMED // 2]
    sides, fits = {}, {}
    for preset in PRESETS:
        for precision in ("float32", "int8"):
            options = {"preset": preset, "precision": precision, "device": arguments.device}
            if (preset, precision) != ("thorough", "int8"):
                detector, _ = judging.fitted(arguments.cache, f"screw-{preset}-{precision}", fitted, **options)
                sides[preset, precision] = detector.score
    fits["balanced"] = seconds(partial(Detector.fit, fitted, device=arguments.device))
    with tempfile.TemporaryDirectory() as scratch:
        for peer in _PEERS:
            fits[peer] = seconds(partial(peers.fit, module := new_module(peer), fitted))
            (folder := Path(scratch, peer)).mkdir()
            forms = {"torch": peers.in_torch(module, files)} | peers.in_openvino(module, folder)
            sides |= {(peer, form): score for form, score in forms.items()}
            bench.say(peer, {"fit_seconds": fits[peer]})
        taken = in_turns({side: partial(score, files) for side, score in sides.items()}, 1 if arguments.quick else 5)
    rates = {name: {} for name, _ in sides}
    for (name, form), each in taken.items():
        rates[name][form] = len(files) / each
    best = {name: max(forms.values()) for name, forms in rates.items()}
    ratios = {preset: best[preset] / best["patchcore"] for preset in ("fast", "balanced")}
    return {
        "ratios": ratios | {"padim": best["fast"] / best["padim"], "fit": fits["patchcore"] / fits["balanced"]},
        "images_a_second": rates,
        "fit_seconds": fits,
    }
