"""`oodflow fit` and `oodflow calibrate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from oodflow.config import FitConfig
from oodflow.options import taking, values_of
from oodflow.storage.names import check_new_name, parse
from oodflow_cli import options, saving
from oodflow_cli.terminal import showing_progress


@taking(FitConfig, options.as_flag)
def fit(
    data: options.DataArgument,
    name: Annotated[str, Option(help="An existing name gets a new version.")],
    mask: Annotated[
        Path | None, Option(metavar="FILE", help="A picture: white is looked at, and black is ignored.")
    ] = None,
    every: options.EveryOption = None,
    fps: options.FpsOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    list_skipped: options.ListSkippedOption = False,
    promote: options.PromoteOption = True,
    url: options.UrlOption = None,
    api_key: options.AdminKeyOption = None,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
    **chosen: Any,
) -> None:
    """Learn what is normal from at least 10 unlabelled images. Run again, an interrupted fit resumes."""
    check_new_name(name)
    from oodflow.fitting import presets
    from oodflow.inputs.data import one_file

    plan = FitConfig(mask=one_file(mask, "the mask") if mask else None, **chosen)
    presets.check(plan)
    options.list_skipped(list_skipped)
    images = options.open_data(data, every, fps, start, end, for_fit=True)
    if url:
        from oodflow_cli.server import connected, follow, paths

        with connected(url, api_key) as client:
            job = client.fit(
                paths(data) or [],
                name=name,
                every=every,
                fps=fps,
                start=start,
                end=end,
                promote=promote,
                mask=plan.mask,
                **values_of(plan),
            )
            return follow(client, job, name, saving.fit_notes)
    target = saving.writable(store)
    from oodflow.detector import Detector

    with showing_progress() as progress:
        model = Detector.from_config(images, plan, device, progress, target.checkpoints)
    saving.save(target, model, name, promote, saving.fit_notes)


def calibrate(
    detector: options.DetectorArgument,
    data: options.DataArgument,
    name: options.OtherNameOption = None,
    every: options.EveryOption = None,
    fps: options.FpsOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    list_skipped: options.ListSkippedOption = False,
    seed: options.SeedOption = 0,
    promote: options.PromoteOption = True,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Make a new version with the same models, and reference statistics from these normal images."""
    name = check_new_name(name or parse(detector)[0])
    options.list_skipped(list_skipped)
    images = options.open_data(data, every, fps, start, end, for_fit=True)
    target = saving.writable(store)
    with showing_progress() as progress:
        renewed = options.load(detector, store, device).calibrate(images, seed=seed, progress=progress)
    saving.save(target, renewed, name, promote, saving.calibration_notes)
