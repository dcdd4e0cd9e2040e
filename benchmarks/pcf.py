"""Principal component flows beside plain ones. docs/pcf.md has the results.

Parts:
  plane     the slides' table on eight sets in the plane, and the contours of both flows (the default)
  rank      a curve that widens into a surface: the local rank, and the density on the manifold
  mnist     the injective PCF beside a plain injective flow; needs --data
  detector  --density pcf beside the demo's CFM, Fashion-MNIST against MNIST; needs --data

plane and rank compile their flows, which needs a C++ compiler. --quick trains briefly and compiles nothing.
"""

from pathlib import Path

from parts import bench
from parts.pcf import detector, digits, plane, rank
from parts.pcf.plane_sets import SETS

PARTS = {"plane": plane.run, "rank": rank.run, "mnist": digits.run, "detector": detector.run}


def main() -> None:
    options = bench.parser(__doc__, needs_data=False)
    options.add_argument("--part", choices=PARTS, default="plane")
    options.add_argument("--set", action="append", type=lambda name: name.replace(" ", "_"), choices=SETS)
    options.add_argument("--cache", type=Path, default=bench.CACHE)
    options.add_argument("--pictures", type=Path, help="the default is the cache")
    arguments = options.parse_args()
    if arguments.part in ("mnist", "detector") and not arguments.data:
        options.error(f"--part {arguments.part} needs --data")
    arguments.pictures = arguments.pictures or arguments.cache
    for folder in (arguments.cache, arguments.pictures):
        folder.mkdir(parents=True, exist_ok=True)
    bench.finish(PARTS[arguments.part](arguments))


if __name__ == "__main__":
    main()
