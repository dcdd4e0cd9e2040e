"""`oodflow evaluate`."""

import os
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from oodflow.errors import InputError
from oodflow.extras import import_extra
from oodflow_cli import options
from oodflow_cli.terminal import note, printable, showing_progress, table, writing

if TYPE_CHECKING:
    from oodflow.evaluation.acceptance import Acceptance
    from oodflow.evaluation.evaluation import Evaluation


def evaluate(
    detector: options.DetectorArgument,
    normal: Annotated[list[str], Option("--in", metavar="DATA...", help="Normal images that the fit has not seen.")],
    strange: Annotated[
        list[str], Option("--out", metavar="DATA...", help="Sets of strange images. Subfolders name kinds of defect.")
    ],
    max_false_alarms: Annotated[
        float | None, Option(metavar="RATE", help="A target, such as 0.01. If it is missed, the exit status is 3.")
    ] = None,
    min_catch: Annotated[
        float | None, Option(metavar="SHARE", help="A target, such as 0.95. If it is missed, the exit status is 3.")
    ] = None,
    require_proof: Annotated[
        bool, Option("--require-proof", help="Exit with status 3 also if there are too few images to tell.")
    ] = False,
    alpha: options.AlphaOption = None,
    format: options.FormatOption = options.Format.table,
    report: Annotated[Path | None, Option(help="Also write one self-contained HTML page.")] = None,
    masks: Annotated[
        str | None,
        Option(metavar="FOLDER", help="Pictures that are black but for the defects, named as their images."),
    ] = None,
    every: options.EveryOption = None,
    fps: options.FpsOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Measure how well a detector tells normal images from strange ones, and whether it meets your targets."""
    from oodflow.evaluation.acceptance import Targets

    targets = Targets(max_false_alarms, min_catch)
    if require_proof and not targets:
        raise InputError("--require-proof needs a target: give --max-false-alarms or --min-catch")
    normal_data = options.open_data(normal, every, fps, start, end)
    strange_data = {name: options.open_data(paths, every, fps, start, end) for name, paths in _sets(strange).items()}
    render = import_extra("oodflow.evaluation.report", "reports").render if report else None
    from oodflow.evaluation.evaluation import Judge
    from oodflow.inputs.masks import Masks

    truth = Masks(masks, normal_data.limits) if masks else None
    with writing(report) if report else nullcontext() as page, showing_progress() as progress:
        model = options.load(detector, store, device)
        judge = Judge(model, alpha, truth, bool(report), progress, targets)
        inside = judge.score(_name_of(normal), normal_data, normal=True)
        outside = [judge.score(name, data) for name, data in strange_data.items()]
        evaluation = judge.summarise(inside, outside)
        if page and render:
            page.write(render(evaluation, model, inside, outside))
    for line in _left_out(evaluation):
        note(line)
    if format == options.Format.json:
        print(evaluation.model_dump_json())
    else:
        print(*_separation_tables(evaluation), *_acceptance_tables(evaluation.acceptance), sep="\n\n")
    outcome = evaluation.acceptance.outcome
    if outcome == "not_met" or (outcome == "too_few" and require_proof):
        raise Exit(options.FOUND_SOMETHING)


def _sets(paths: list[str]) -> dict[str, list[str]]:
    """Each path is a set, but single images, as a shell makes of `*.png`, are one set together."""
    singles = [path for path in paths if _is_one_image(path)]
    sets = {path: [path] for path in paths if path not in singles}
    return sets | ({_name_of(singles): singles} if singles else {})


def _is_one_image(path: str) -> bool:
    from oodflow.inputs.sources import fragments

    # A pipe could not be read again.
    is_file = os.path.isfile(path) or fragments.split(path) is not None
    return is_file and len(list(islice(options.open_data([path]), 2))) == 1


def _name_of(paths: list[str]) -> str:
    return ", ".join(paths) if len(paths) <= 3 else f"{paths[0]} and {len(paths) - 1} more"


def _left_out(evaluation: "Evaluation") -> Iterator[str]:
    sets = [("the --in images", evaluation.normal), *((each.name, each) for each in evaluation.strange)]
    for name, figures in sets:
        if figures.fitted_on:
            yield f"Left out {figures.fitted_on} of {name}, since the detector was fitted on them."
        if figures.taught:
            yield f"Left out {figures.taught} of {name}, since the detector was taught them."


def _separation_tables(evaluation: "Evaluation") -> Iterator[str]:
    normal = evaluation.normal
    spaces = [f"D_SB {space}" for space in evaluation.strange[0].signed_bhattacharyya]
    rows = [
        ["set", "images", "unreadable", "flagged", "AUROC (95%)", "AUPR", "FPR@95", *spaces],
        [f"in: {printable(normal.name)}", str(normal.count), str(normal.errors), f"{normal.flagged:.1%}"],
    ]
    rows[1] += [""] * (3 + len(spaces))
    places = [["set", "masks", "pixel AUROC", "AUPRO", "first box on the defect"]]
    for each in evaluation.strange:
        name = f"out: {printable(each.name)}"
        counts = [name, str(each.count), str(each.errors), f"{each.flagged:.1%}"]
        area = "{:.3f} ({:.3f}-{:.3f})".format(each.auroc, *each.auroc_interval)
        distances = [f"{distance:+.2f}" for distance in each.signed_bhattacharyya.values()]
        rows.append([*counts, area, f"{each.aupr:.3f}", f"{each.fpr_at_95_tpr:.3f}", *distances])
        found = each.location
        if found:
            figures = [f"{found.pixel_auroc:.3f}", f"{found.aupro:.3f}", f"{found.boxed} of {found.flagged} flagged"]
            places.append([name, str(found.masks), *figures])
    yield table(rows)
    if places[1:]:
        yield table(places)


def _acceptance_tables(test: "Acceptance") -> Iterator[str]:
    from oodflow.evaluation.wording import OUTCOMES, count_of, finding, interval_of, percent

    rows = [["alpha", "false alarms", "caught", "within the targets" if test.outcome else ""]]
    for point in test.tradeoff:
        rates = [f"{percent(rate.share)} ({count_of(rate)})" for rate in (point.false_alarms, point.caught)]
        rows.append([f"{point.alpha:g}", *rates, {True: "yes", False: "no", None: ""}[point.meets_targets]])
    yield table(rows)

    lines = [("false alarms", test.false_alarms, ""), ("caught", test.caught, "")]
    for each in test.kinds if len(test.kinds) > 1 else ():
        named = "" if each.named is None else f"{each.named} named rightly"
        lines.append((f"  {printable(each.kind)}", each.caught, named))
    rows = [[name, percent(rate.share), count_of(rate), interval_of(rate), remark] for name, rate, remark in lines]
    yield table([["", "rate", "images", "95% interval", ""], *rows])

    if test.outcome:
        findings = []
        for wanted, requirement in (
            ("False alarms at most", test.max_false_alarms),
            ("Caught at least", test.min_catch),
        ):
            if requirement:
                findings.append(f"{wanted} {percent(requirement.target)}: {finding(requirement)}.")
        findings.append(f"Acceptance test: {OUTCOMES[test.outcome]}.")
        if test.next_step:
            findings.append(f"Next step: {printable(test.next_step)}")
        yield "\n".join(findings)
