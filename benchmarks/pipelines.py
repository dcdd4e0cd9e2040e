"""How well oodflow fits into other pipelines. docs/benchmarks.md has the results.

audit      planted strangers and near-copies among 2,000 CIFAR-10 images, beside CleanVision
vectors    --space vectors on stored DINOv2 features, beside PyOD
webhooks   what a receiver gets across its own restart, and what that does to scoring; run it on an idle machine
"""

from importlib import import_module

from parts import bench

PARTS = ("audit", "vectors", "webhooks")


def main() -> None:
    options = bench.parser(__doc__)
    options.add_argument("--part", action="append", choices=PARTS, help="may be repeated")
    options.add_argument("--device", default="cpu")
    arguments = options.parse_args()
    bench.finish({part: import_module(f"parts.pipelines.{part}").run(arguments) for part in arguments.part or PARTS})


if __name__ == "__main__":
    main()
