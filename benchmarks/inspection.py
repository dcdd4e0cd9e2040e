"""Small defects on real photographs: each preset beside anomalib, from 100 good images of each of eight parts.

Detectors:
  fast, balanced, thorough          oodflow's presets, which are the default
  patchcore, anomaly_dino, padim,   anomalib's, on the CPU, which need: pip install '.[benchmarks]'
  superadd

Figures are means over the splits, at alpha 0.05 unless their names say otherwise:
  next_day                          good images flagged after a small change of light and position
  boxes_hit                         flagged defects whose first box is on the defect, where a part has masks
  caught_at_2_percent               by the lowest threshold that flags at most 2% of the good test images
  blur_*, noise_*, dark_*           20 spoilt good images of the first split

--cost instead times a default fit on 100 images of the first part and on 1,000; run it on an otherwise idle machine.
--quick runs `fast` on one split of the screws.
"""

import argparse
import json
from functools import partial

import numpy as np

from oodflow.config import PRESETS
from parts import bench
from parts.inspection import cost, ours, peers, runs, sets


def peer_rows(arguments: argparse.Namespace, peer: str, part: sets.Part) -> list[runs.Row]:
    kept = arguments.cache / "inspection" / f"{peer}-{part.name}-{arguments.splits}.json"
    if not kept.exists():
        pairs = [(fitted, good + part.defective) for fitted, good in map(part.split, range(arguments.splits))]
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps([scores.tolist() for scores in peers.scores(peer, pairs)]))
    by_split = np.array(json.loads(kept.read_text()))
    rows = [runs.ranking(*np.split(scores, [-len(part.defective)])) for scores in by_split]
    bench.say(f"{peer}, {part.name}", rows)
    return rows


def judge(arguments: argparse.Namespace, detector: str) -> dict:
    if detector in PRESETS:
        rows = runs.on_each_split(arguments, detector, partial(ours.figures, arguments, detector))
    else:
        rows = {part.name: peer_rows(arguments, detector, part) for part in runs.parts(arguments)}
    by_part = {name: runs.mean(each) for name, each in rows.items()}
    mean = runs.mean(list(by_part.values()))
    figures = {"mean_auroc": mean["auroc"], "mean": mean}
    if "next_day" in mean:
        worst = max(by_part, key=lambda name: by_part[name]["next_day"])
        figures["worst_next_day"] = {worst: by_part[worst]["next_day"]}
    bench.say(detector, figures)
    for name, each in rows.items():
        figures[name] = by_part[name] | {"auroc_by_split": [row["auroc"] for row in each]}
    return figures


def main() -> None:
    options = bench.parser(__doc__)
    options.add_argument("--detector", action="append", choices=[*PRESETS, *peers.PEERS], help="may be repeated")
    options.add_argument("--cost", action="store_true")
    runs.add_options(options)
    arguments = options.parse_args()
    if arguments.quick:
        arguments.detector = arguments.detector or ["fast"]
        arguments.part = arguments.part or ["screw"]
        arguments.splits = 1
    if arguments.cost:
        bench.finish(cost.run(runs.parts(arguments)[0], factor=10, device=arguments.device))
    else:
        bench.finish({detector: judge(arguments, detector) for detector in arguments.detector or PRESETS})


if __name__ == "__main__":
    main()
