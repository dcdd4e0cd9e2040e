"""How well detectors find strange images, and whether their p-values are honest.

Parts:
  demo          the packaged detector: Fashion-MNIST against MNIST
  pixel-ae      CIFAR-10 with --space pixel-ae, against other sets and corruptions
  default       the same with default settings, beside PyOD's KNN and LOF and a Mahalanobis baseline

--quick runs demo and pixel-ae on a fraction of the data. The peers need: pip install '.[benchmarks]'
"""

from pathlib import Path

import numpy as np

from oodflow import Detector, Store
from oodflow.config import PRESETS
from parts import bench, corruptions, judging

PARTS = ("demo", "pixel-ae", "default")
_OTHER_SETS = {"svhn": "svhn_test.npz", "cifar100": "cifar100_test.npz", "dtd": "dtd_test.npz"}


def demo(arguments) -> dict:
    count = 1000 if arguments.quick else None
    strange = {"mnist": bench.frames(arguments.data / "mnist_test.npz", count)}
    return judging.judge(Store(arguments.cache / "store").load("demo"), bench.fashion_test(arguments, count), strange)


def pixel_ae(arguments) -> dict:
    training = arguments.data / "cifar10_train.npz"
    if arguments.quick:
        fit = judging.fitted(arguments.cache, "quick", bench.frames(training, 1000), spaces=["pixel-ae"], epochs=5)
        return _cifar(arguments, *fit, 300, 200)
    return _cifar(arguments, *judging.fitted(arguments.cache, "pixel-ae", training, spaces=["pixel-ae"]), 4000, 2000)


def default(arguments) -> dict:
    training = bench.frames(arguments.data / "cifar10_train.npz", arguments.fitted)
    name = f"cifar10-{len(training)}" + ("" if arguments.preset == "balanced" else f"-{arguments.preset}")
    return _cifar(arguments, *judging.fitted(arguments.cache, name, training, preset=arguments.preset), 1000, 200)


def _cifar(arguments, detector: Detector, seconds: float, normal_count: int, strange_count: int) -> dict:
    test = bench.frames(arguments.data / "cifar10_test.npz")
    counts = dict.fromkeys(_OTHER_SETS, strange_count) | {"cifar100": max(strange_count, normal_count * 3 // 4)}
    strange = {name: bench.frames(arguments.data / file, counts[name]) for name, file in _OTHER_SETS.items()}
    for name, corruption in (corruptions.MAIN | corruptions.OTHERS).items():
        strange[name] = corruptions.apply(corruption, test[-strange_count:])
    strange = {name: strange[name] for name in arguments.against or strange}
    figures = judging.judge(detector, test[:normal_count], strange, with_peers="dinov2" in detector.spaces)
    if arguments.against:
        return {"fit_seconds": seconds, **figures}
    eight = [figures["against"][name] for name in (*_OTHER_SETS, *corruptions.MAIN)]
    mean = {"oodflow": np.mean([row["auroc"] for row in eight])}
    mean |= {peer: np.mean([row["peer_auroc"][peer] for row in eight]) for peer in eight[0].get("peer_auroc", {})}
    return {"fit_seconds": seconds, "mean_of_eight": mean, **figures}


def main() -> None:
    options = bench.parser(__doc__)
    options.add_argument("--part", action="append", choices=PARTS, help="may be repeated; the default is all")
    options.add_argument("--cache", type=Path, default=bench.CACHE)
    options.add_argument(
        "--fitted", type=int, help="how many CIFAR-10 images the default detector gets; all if not given"
    )
    options.add_argument("--preset", choices=PRESETS, default="balanced", help="for the default part")
    options.add_argument("--against", action="append", choices=_OTHER_SETS, help="only this set; may be repeated")
    arguments = options.parse_args()
    chosen = arguments.part or (PARTS[:2] if arguments.quick else PARTS)
    runs = {
        "demo": demo,
        "pixel-ae": pixel_ae,
        "default": default,
    }
    arguments.cache.mkdir(parents=True, exist_ok=True)
    bench.finish({part: runs[part](arguments) for part in PARTS if part in chosen})


if __name__ == "__main__":
    main()
