"""Small defects on real photographs: each preset beside anomalib, from 100 good images of each of four parts.

Detectors:
  fast, balanced, thorough          oodflow's presets
  patchcore, anomaly_dino, padim    anomalib's, which need: pip install '.[benchmarks]'

--cost instead times a default fit on 100 screws and on 1,000; run it on an otherwise idle machine.
--quick runs `fast` on one split of the screws.
"""

import json
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np

from oodflow.config import PRESETS, Precision
from oodflow.evaluation.metrics import auroc
from parts import bench, feature_cache, judging
from parts.inspection import cost, ours, peers, sets


def preset_rows(preset: str, part: sets.Part, splits: int, cache: Path, precision: str) -> list[dict]:
    rows = []
    for seed in range(splits):
        name = f"{preset}-{part.name}-{seed}" + ("" if precision == "float32" else f"-{precision}")
        detector, _ = judging.fitted(cache, name, part.split(seed)[0], preset=preset, precision=precision, seed=seed)
        rows.append(ours.figures(detector, part, seed, spoil=(preset, seed, precision) == ("balanced", 0, "float32")))
    return rows


def peer_rows(peer: str, part: sets.Part, splits: int, cache: Path) -> list[dict]:
    if not (kept := cache / "inspection" / f"{peer}-{part.name}-{splits}.json").exists():
        pairs = [(fitted, good + part.defective) for fitted, good in map(part.split, range(splits))]
        kept.parent.mkdir(exist_ok=True)
        kept.write_text(json.dumps([scores.tolist() for scores in peers.scores(peer, pairs)]))
    return [
        {"auroc": auroc(*np.split(scores, [-len(part.defective)]))[0]}
        for scores in np.array(json.loads(kept.read_text()))
    ]


def judge(detector: str, parts: list[sets.Part], splits: int, cache: Path, precision: str) -> dict:
    figures = {}
    for part in parts:
        rows_of = partial(preset_rows, precision=precision) if detector in PRESETS else peer_rows
        rows = rows_of(detector, part, splits, cache)
        figures[part.name] = {key: np.mean([row[key] for row in rows if key in row]) for key in rows[0]}
        figures[part.name]["auroc_by_split"] = [row["auroc"] for row in rows]
        bench.say(f"{detector}, {part.name}", figures[part.name])
    return {"mean_auroc": np.mean([each["auroc"] for each in figures.values()]), **figures}


def main() -> None:
    options = bench.parser(__doc__)
    options.add_argument("--detector", action="append", choices=[*PRESETS, *peers.PEERS], help="may be repeated")
    options.add_argument("--splits", type=int, default=3)
    options.add_argument("--precision", choices=get_args(Precision), default="float32", help="of the presets")
    options.add_argument("--cost", action="store_true")
    options.add_argument("--cache", type=Path, default=bench.CACHE)
    arguments = options.parse_args()
    parts = [sets.load(arguments.data, name) for name in sets.PARTS[: 1 if arguments.quick else None]]
    if arguments.cost:
        bench.finish(cost.run(parts[0], factor=10))
        return
    feature_cache.install(arguments.cache / "features")
    detectors = arguments.detector or (["fast"] if arguments.quick else [*PRESETS, *peers.PEERS])
    splits = 1 if arguments.quick else arguments.splits
    bench.finish({each: judge(each, parts, splits, arguments.cache, arguments.precision) for each in detectors})


if __name__ == "__main__":
    main()
