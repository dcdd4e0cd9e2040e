"""`oodflow teach`."""

from typing import Annotated, Any

from typer import Option

from oodflow.config import ThresholdTarget
from oodflow.options import taking
from oodflow.storage.names import check_new_name, parse
from oodflow_cli import options, saving
from oodflow_cli.terminal import showing_progress


@taking(ThresholdTarget, options.as_flag)
def teach(
    detector: options.DetectorArgument,
    fine: Annotated[list[str] | None, Option(metavar="DATA...", help="Good images that were flagged.")] = None,
    defect: Annotated[list[str] | None, Option(metavar="DATA...", help="Known defects.")] = None,
    masks: Annotated[
        str | None,
        Option(metavar="FOLDER", help="Pictures that are black but for the defects, named as their images."),
    ] = None,
    every: options.EveryOption = None,
    fps: options.FpsOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    name: options.OtherNameOption = None,
    promote: options.PromoteOption = True,
    url: options.UrlOption = None,
    api_key: options.AdminKeyOption = None,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
    **chosen: Any,
) -> None:
    """Make a new version that has learned from corrections. Promoting the old one undoes it."""
    name = check_new_name(name or parse(detector)[0])
    ThresholdTarget(**chosen)  # a mistake is found before any image is read
    good, bad = (options.open_data(paths, every, fps, start, end) if paths else None for paths in (fine, defect))
    if url:
        from oodflow_cli.server import connected, follow, paths

        with connected(url, api_key) as client:
            chosen |= {"every": every, "fps": fps, "start": start, "end": end}
            job = client.teach(
                detector, fine=paths(fine), defect=paths(defect), masks=masks, name=name, promote=promote, **chosen
            )
            return follow(client, job, name, saving.lesson_notes)
    target = saving.writable(store)
    with showing_progress() as progress:
        model = options.load(detector, store, device)
        taught = model.teach(fine=good, defect=bad, masks=masks, progress=progress, **chosen)
    saving.save(target, taught, name, promote, saving.lesson_notes)
