"""`oodflow evaluate`."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from oodflow_cli import options
from oodflow_cli.terminal import note, printable, showing_progress, table, writing

if TYPE_CHECKING:
    from oodflow.evaluation.evaluation import Evaluation


def evaluate(
    detector: options.DetectorArgument,
    normal: Annotated[list[str], Option("--in", metavar="DATA...", help="Normal images that the fit has not seen.")],
    strange: Annotated[
        list[str], Option("--out", metavar="DATA...", help="Sets of strange images, each judged apart.")
    ],
    alpha: options.AlphaOption = None,
    format: options.FormatOption = options.Format.table,
    report: Annotated[Path | None, Option(help="Also write one self-contained HTML page.")] = None,
    masks: Annotated[
        str | None,
        Option(metavar="FOLDER", help="Pictures that are white where the defects are, named as their images."),
    ] = None,
    every: options.EveryOption = None,
    fps: options.FpsOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Measure how well a detector tells normal images from strange ones."""
    normal_data = options.open_data(normal, every, fps, start, end)
    strange_data = {path: options.open_data([path], every, fps, start, end) for path in strange}
    from oodflow.evaluation.evaluation import Judge
    from oodflow.evaluation.masks import Masks

    truth = Masks(masks, normal_data.limits) if masks else None
    with writing(report) if report else nullcontext() as page, showing_progress() as progress:
        judge = Judge(loaded := options.load(detector, store, device), alpha, truth, bool(report), progress)
        inside = judge.score(", ".join(normal), normal_data, normal=True)
        outside = [judge.score(path, data) for path, data in strange_data.items()]
        evaluation = judge.summarise(inside, outside)
        if page:
            from oodflow.evaluation.report import render

            page.write(render(evaluation, loaded.record.reference, inside, outside))
    if known := evaluation.normal.fitted_on:
        note(f"{known} of the --in images were used to fit this detector, so these figures flatter it.")
    print(evaluation.model_dump_json() if format == options.Format.json else _table(evaluation))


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
    places = [["set", "masks", "pixel AUROC", "AUPRO", "first box on the defect"]]
    for each in evaluation.strange:
        if found := each.location:
            figures = [f"{found.pixel_auroc:.3f}", f"{found.aupro:.3f}", f"{found.boxed} of {found.flagged} flagged"]
            places.append([f"out: {printable(each.name)}", str(found.masks), *figures])
    return table(rows) + (f"\n\n{table(places)}" if places[1:] else "")
