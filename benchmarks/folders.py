"""Folders as users keep them, their corrections, and faults of count and arrangement.

Trials on each photographed --part, at alpha 0.05:
  lessons        teach --defect with 10 and 30 defects, a kind that was not taught, and naming (the default)
  contaminated   five defects among the hundred images of a fit
  sticker        teach --fine with five good parts that carry a new mark
Other trials, which run in one process:
  false-alarms   fresh images flagged, over --fits fits of each --case
  kits           synthetic parts, loose or in a tray: one missing, one extra, a wrong mix, two swapped

--quick runs false-alarms with one fit on 30 images.
"""

import argparse
from functools import partial

import numpy as np

from oodflow import Result
from oodflow.config import PRESETS
from oodflow.evaluation.metrics import auroc
from parts import bench, judging
from parts.folders import corrections, false_alarms, kits, lessons
from parts.inspection import runs, sets
from parts.inspection.ours import ALPHA

_ON_PHOTOGRAPHS = {"lessons": lessons.figures, "contaminated": corrections.contaminated, "sticker": corrections.sticker}
TRIALS = (*_ON_PHOTOGRAPHS, "false-alarms", "kits")
_GOOD_KITS = 60
_FAULTY_KITS = 30


def on_photographs(arguments: argparse.Namespace, trial: str) -> dict:
    rows = runs.on_each_split(arguments, trial, partial(_ON_PHOTOGRAPHS[trial], arguments))
    by_part = {name: runs.mean(each) for name, each in rows.items()}
    summary = {"mean": runs.mean(list(by_part.values())), "worst_part": lessons.worst(by_part)}
    bench.say(trial, summary)
    return summary | by_part


def on_kits(arguments: argparse.Namespace) -> dict:
    scenes = [(kits.loose, style, kits.FAULTS) for style in kits.STYLES] + [(kits.tray, "mixed", ("swapped",))]
    options = runs.fit_options(arguments, arguments.preset, seed=0)
    figures = {}
    for draw, style, faults in scenes:
        name = f"{arguments.preset}-{draw.__name__}-{style}"
        images = draw(style, sets.FITTED, 0)
        detector, _ = judging.fitted(arguments.cache, f"{name}-{arguments.precision}", images, **options)
        good = detector.score(draw(style, _GOOD_KITS, 1), alpha=ALPHA)
        figures[name] = {"false_alarms": _flagged(good)}
        for seed, fault in enumerate(faults, 2):
            faulty = detector.score(draw(style, _FAULTY_KITS, seed, fault), alpha=ALPHA)
            figures[name][fault] = {"auroc": auroc(_scores(good), _scores(faulty))[0], "caught": _flagged(faulty)}
        bench.say(name, figures[name])
    return figures


def _scores(results: list[Result]) -> np.ndarray:
    return np.array([result.score for result in results])


def _flagged(results: list[Result]) -> float:
    return float(np.mean([result.ood for result in results]))


def run(arguments: argparse.Namespace, trial: str) -> dict:
    if trial == "false-alarms":
        cases = arguments.case or list(false_alarms.CASES)
        return false_alarms.run(arguments.data, arguments.fits, cases, arguments.device)
    return on_kits(arguments) if trial == "kits" else on_photographs(arguments, trial)


def main() -> None:
    options = bench.parser(__doc__)
    options.add_argument("--trial", action="append", choices=TRIALS, help="may be repeated")
    options.add_argument("--preset", choices=PRESETS, default="balanced")
    options.add_argument(
        "--case", action="append", choices=false_alarms.CASES, help="may be repeated; the default is all"
    )
    options.add_argument("--fits", type=int, default=20)
    options.add_argument("--masks", action="store_true", help="give the lessons of 10 and 30 the masks of a part")
    runs.add_options(options)
    arguments = options.parse_args()
    if arguments.quick:
        arguments.trial = ["false-alarms"]
        arguments.case = ["30"]
        arguments.fits = 1
    bench.finish({trial: run(arguments, trial) for trial in arguments.trial or ["lessons"]})


if __name__ == "__main__":
    main()
