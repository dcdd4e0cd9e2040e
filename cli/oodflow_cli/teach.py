"""`oodflow teach`."""

from typing import Annotated

from typer import Option

from oodflow.config import ThresholdTarget
from oodflow.storage.names import check_new_name, parse
from oodflow_cli import options, saving
from oodflow_cli.terminal import showing_progress


def teach(
    detector: options.DetectorArgument,
    fine: Annotated[list[str] | None, Option(metavar="DATA...", help="Good images that were flagged.")] = None,
    defect: Annotated[list[str] | None, Option(metavar="DATA...", help="Known defects.")] = None,
    alpha: options.DefaultAlphaOption = None,
    catch: Annotated[
        float | None, Option(metavar="SHARE", help="Store the least alpha that catches this share of known defects.")
    ] = None,
    name: options.OtherNameOption = None,
    promote: options.PromoteOption = True,
    url: options.UrlOption = None,
    api_key: options.AdminKeyOption = None,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Make a new version that has learned from corrections. Promoting the old one undoes it."""
    name, aim = check_new_name(name or parse(detector)[0]), ThresholdTarget(alpha, catch)
    good, bad = (options.open_data(paths) if paths else None for paths in (fine, defect))
    if url:
        from oodflow_cli.server import connected, follow, paths

        with connected(url, api_key) as client:
            job = client.teach(
                detector, fine=paths(fine), defect=paths(defect), alpha=alpha, catch=catch, name=name, promote=promote
            )
            return follow(client, job, name, saving.lesson_notes)
    target = saving.writable(store)
    with showing_progress() as progress:
        taught = options.load(detector, store, device).teach(
            fine=good, defect=bad, alpha=aim.alpha, catch=aim.catch, progress=progress
        )
    saving.save(target, taught, name, promote, saving.lesson_notes)
