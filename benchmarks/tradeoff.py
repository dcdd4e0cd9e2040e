"""Draws accuracy against speed, from what speed.py and inspection.py have printed."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from oodflow.config import PRESETS

_PEERS = {"patchcore": "PatchCore", "anomaly_dino": "AnomalyDINO", "padim": "PaDiM"}
_OURS, _THEIRS = "#1f5fbf", "#777777"


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    for name in ("speed", "float32", "int8"):
        options.add_argument(f"--{name}", type=lambda path: json.loads(Path(path).read_bytes()), required=True)
    options.add_argument("--output", type=Path, required=True)
    arguments = options.parse_args()
    rates = arguments.speed["details"]["patchcore"]["images_a_second"]
    axes = (figure := Figure((7, 4), layout="constrained")).subplots()

    def mark(rate: float, found: dict, label: str, colour: str) -> None:
        axes.scatter(rate, found["mean_auroc"], color=colour, zorder=3)
        place = {"xytext": (0, 7 if colour == _OURS else -14), "textcoords": "offset points", "ha": "center"}
        axes.annotate(label, (rate, found["mean_auroc"]), color=colour, **place)

    for preset in PRESETS:
        for precision, rate in rates[preset].items():
            label = preset if precision == "float32" else f"{preset}, {precision}"
            mark(rate, getattr(arguments, precision)[preset], label, _OURS)
    for peer, label in _PEERS.items():
        mark(max(rates[peer].values()), arguments.float32[peer], label, _THEIRS)
    axes.set(xscale="log", xlabel="Images a second, from files to verdicts", ylabel="Mean AUROC on eight parts")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    axes.margins(0.12)
    axes.grid(alpha=0.3)
    figure.savefig(arguments.output, dpi=120)


if __name__ == "__main__":
    main()
