"""How fast oodflow is, as ratios within one run. docs/speed.md has the results. Run it on an otherwise idle machine.

Parts that need only the library:
  flow       the demo's likelihood, against dopri5 with a Hutchinson probe
  backbone   DINOv2 at each precision, against plain transformers
  patchcore  the keys fast, balanced and fit, against anomalib's PatchCore, and padim, which is `fast` against its
             PaDiM; needs --data and anomalib
  photos     12-megapixel JPEGs to p-values, against Pillow's open, convert and resize
  stages     each matrix-bound stage as a share of the machine's peak, and one evaluation of the paper's U-Net
  precision  what a reduced precision does to AUROC and to scores; needs --data, and runs only when asked for
Parts that start servers, and need Linux, Redis and the benchmarks extra:
  frames     the keys frames and camera: 1080p JPEGs over HTTP, against transformers' processor and model
  batch      a job through Redis, against Detector.score
  serving    32 clients, against LitServe
  service    latency, memory, start-up and the load on Redis
  gpu        a fit, and 1080p JPEGs in process and over HTTP; give --device cuda; runs only when asked for
"""

from importlib import import_module
from pathlib import Path

from parts import bench

PARTS = (
    "flow",
    "backbone",
    "patchcore",
    "photos",
    "stages",
    "frames",
    "batch",
    "serving",
    "service",
    "gpu",
    "precision",
)
_QUICK_PARTS = ("flow", "backbone")
_NEED_DATA = {"patchcore", "precision"}


def main() -> None:
    options = bench.parser(__doc__, needs_data=False)
    options.add_argument("--part", action="append", choices=PARTS, help="may be repeated")
    options.add_argument("--device", default="cpu", help="cpu or cuda:N")
    options.add_argument("--cache", type=Path, default=bench.CACHE)
    arguments = options.parse_args()
    usual = [part for part in PARTS[:-2] if arguments.data or part not in _NEED_DATA]
    chosen = arguments.part or (_QUICK_PARTS if arguments.quick else usual)
    if not arguments.data and (lacking := _NEED_DATA.intersection(chosen)):
        options.error(f"--part {min(lacking)} needs --data")
    arguments.cache.mkdir(parents=True, exist_ok=True)
    ratios, details = {}, {}
    for part in chosen:
        details[part] = import_module(f"parts.speed.{part}").run(arguments)
        bench.say(part, found := details[part])
        ratios |= {part: found["ratio"]} if "ratio" in found else found.get("ratios", {})
    bench.finish(ratios | {"details": details})


if __name__ == "__main__":
    main()
