"""Folders as users keep them, their corrections, and faults of count and arrangement.

Parts:
  false-alarms   fresh images flagged, over --fits fits of each --case
  contaminated   five defects among the hundred images of a fit, for each photographed part
  sticker        teach --fine with five good parts that carry a new mark
  defects        teach --defect with five defects
  kits           synthetic parts, loose or in a tray: one missing, one extra, a wrong mix, two swapped

--quick runs one fit on 30 images.
"""

from pathlib import Path

import numpy as np

from oodflow.config import PRESETS
from oodflow.evaluation.metrics import auroc
from parts import bench, feature_cache, judging
from parts.folders import corrections, false_alarms, kits
from parts.inspection import sets

_ON_PHOTOGRAPHS = {
    "contaminated": corrections.contaminated,
    "sticker": corrections.sticker,
    "defects": corrections.known_defects,
}
PARTS = ("false-alarms", *_ON_PHOTOGRAPHS, "kits")
_GOOD_KITS, _FAULTY_KITS = 60, 30


def on_photographs(what: str, arguments) -> dict:
    figures = {}
    for part in (sets.load(arguments.data, name) for name in sets.PARTS):
        detector, _ = judging.fitted(arguments.cache, f"balanced-{part.name}-0", part.split(0)[0])
        figures[part.name] = _ON_PHOTOGRAPHS[what](detector, part)
        bench.say(f"{what}, {part.name}", figures[part.name])
    return figures | {"mean": {key: np.mean([each[key] for each in figures.values()]) for key in figures[part.name]}}


def on_kits(arguments) -> dict:
    figures = {}
    for scene, style in [*(("loose", style) for style in kits.STYLES), ("tray", "mixed")]:
        draw, faults = (kits.loose, kits.FAULTS) if scene == "loose" else (kits.tray, ("swapped",))
        name = f"{arguments.preset}-{scene}-{style}"
        detector, _ = judging.fitted(arguments.cache, name, draw(style, sets.FITTED, 0), preset=arguments.preset)
        good, *faulty = (
            np.array([result.score for result in detector.score(images)])
            for images in (
                draw(style, _GOOD_KITS, 1),
                *(draw(style, _FAULTY_KITS, seed, fault) for seed, fault in enumerate(faults, 2)),
            )
        )
        figures[name] = {fault: auroc(good, scores)[0] for fault, scores in zip(faults, faulty, strict=True)}
        bench.say(name, figures[name])
    return figures


def main() -> None:
    options = bench.parser(__doc__)
    options.add_argument("--part", action="append", choices=PARTS, help="may be repeated; the default is all")
    options.add_argument("--case", action="append", choices=false_alarms.CASES, help="the same")
    options.add_argument("--fits", type=int, default=20)
    options.add_argument("--preset", choices=PRESETS, default="balanced", help="for the kits")
    options.add_argument("--cache", type=Path, default=bench.CACHE)
    arguments = options.parse_args()
    feature_cache.install(arguments.cache / "features")
    if arguments.quick:
        arguments.part, arguments.case, arguments.fits = ["false-alarms"], ["30"], 1
    runs = {
        "false-alarms": lambda: false_alarms.run(
            arguments.data, arguments.fits, arguments.case or [*false_alarms.CASES]
        ),
        "kits": lambda: on_kits(arguments),
    }
    bench.finish({p: runs[p]() if p in runs else on_photographs(p, arguments) for p in arguments.part or PARTS})


if __name__ == "__main__":
    main()
