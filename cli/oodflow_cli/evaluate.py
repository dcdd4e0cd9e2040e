"""`oodflow evaluate`."""

from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from oodflow_cli import options
from oodflow_cli.terminal import note, printable, showing_progress, table, writing

if TYPE_CHECKING:
    from oodflow.evaluation.evaluation import Evaluation


class Format(StrEnum):
    table = "table"
    json = "json"


def evaluate(
    detector: options.DetectorArgument,
    normal: Annotated[list[str], Option("--in", metavar="DATA", help="Normal images that the fit has not seen.")],
    strange: Annotated[
        list[str], Option("--out", metavar="DATA...", help="Sets of strange images, each judged apart.")
    ],
    more_strange: Annotated[list[str] | None, Argument(hidden=True, metavar="")] = None,
    alpha: options.AlphaOption = None,
    format: Format = Format.table,
    report: Annotated[Path | None, Option(help="Also write one self-contained HTML page.")] = None,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Measure how well a detector tells normal images from strange ones."""
    normal_data = options.open_data(normal)
    strange_data = {path: options.open_data([path]) for path in [*strange, *(more_strange or [])]}
    from oodflow import Store
    from oodflow.evaluation.evaluation import ScoredSet, summarise

    with writing(report) if report else nullcontext() as page, showing_progress() as progress:
        loaded = Store(store).load(detector, device=device)
        alpha = loaded._record.manifest.alpha(alpha)
        inside = ScoredSet.of(loaded, ", ".join(normal), normal_data, progress)
        outside = [ScoredSet.of(loaded, path, data, progress) for path, data in strange_data.items()]
        evaluation = summarise(loaded, alpha, inside, outside)
        if page:
            from oodflow.evaluation.report import render

            page.write(render(evaluation, loaded._record.reference, inside, outside))
    if known := evaluation.normal.fitted_on:
        note(f"{known} of the --in images were used to fit this detector, so these figures flatter it.")
    print(evaluation.model_dump_json() if format == Format.json else _table(evaluation))


def _table(evaluation: "Evaluation") -> str:
    normal, spaces = evaluation.normal, list(evaluation.strange[0].signed_bhattacharyya)
    flagged = f"flagged at {evaluation.alpha:g}"
    rows = [
        ["set", "images", "unreadable", flagged, "AUROC (95%)", "AUPR", "FPR@95", *(f"D_SB {s}" for s in spaces)],
        [f"in: {printable(normal.name)}", str(normal.count), str(normal.errors), f"{normal.flagged:.1%}"],
    ]
    rows[1] += [""] * (3 + len(spaces))
    for each in evaluation.strange:
        counts = [f"out: {printable(each.name)}", str(each.count), str(each.errors), f"{each.flagged:.1%}"]
        area = "{:.3f} ({:.3f}-{:.3f})".format(each.auroc, *each.auroc_interval)
        distances = [f"{distance:+.2f}" for distance in each.signed_bhattacharyya.values()]
        rows.append([*counts, area, f"{each.aupr:.3f}", f"{each.fpr_at_95_tpr:.3f}", *distances])
    return table(rows)
