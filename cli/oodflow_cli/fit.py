"""`oodflow fit` and `oodflow calibrate`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from oodflow.config import DensityName, FitConfig, Precision, PresetName, Recipe, read_roi, read_window
from oodflow.encoders.names import CHOICES
from oodflow.storage.names import check_new_name, parse
from oodflow_cli import options, saving
from oodflow_cli.terminal import showing_progress


def fit(
    data: options.DataArgument,
    name: Annotated[str, Option(help="An existing name gets a new version.")],
    preset: Annotated[PresetName, Option(help="How hard to look for small defects.")] = "balanced",
    resolution: Annotated[
        int | None, Option(metavar="PIXELS", help="The long side at which to search, up to the camera's own.")
    ] = None,
    roi: Annotated[
        str | None, Option(metavar="X,Y,W,H", help="Look only at this region of the upright images.")
    ] = None,
    mask: Annotated[
        Path | None, Option(metavar="FILE", help="A picture: white is looked at, and black is ignored.")
    ] = None,
    window: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="The levels to see as black and white. [default: from the images]")
    ] = None,
    space: Annotated[list[str] | None, Option(help=f"{CHOICES}; may be repeated. [default: the preset's]")] = None,
    recipe: Annotated[Recipe, Option(help="`paper` is for research, and needs a GPU at full size.")] = "fast",
    density: Annotated[DensityName, Option(help="`pcf` needs no ODE, and shows how the images vary.")] = "cfm",
    precision: Annotated[
        Precision, Option(help="Of the pretrained networks. int8 is the fastest on a CPU; float32 is repeatable.")
    ] = "float32",
    epochs: Annotated[
        int | None, Option(min=1, help="The most that the autoencoder may train, and the paper recipe's flow.")
    ] = None,
    width: Annotated[int | None, Option(help="Of the paper recipe's network. [default: the paper's]")] = None,
    alpha: options.DefaultAlphaOption = None,
    pictures: Annotated[bool, Option(help="Keep small pictures of some of the images, for the web page.")] = True,
    every: options.EveryOption = None,
    fps: options.FpsOption = None,
    list_skipped: options.ListSkippedOption = False,
    seed: options.SeedOption = 0,
    promote: options.PromoteOption = True,
    url: options.UrlOption = None,
    api_key: options.AdminKeyOption = None,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Learn what is normal from at least 10 unlabelled images. Run again, an interrupted fit resumes."""
    check_new_name(name)
    from oodflow.fitting import presets
    from oodflow.inputs.data import one_file

    plan = FitConfig(
        recipe=recipe,
        epochs=epochs,
        width=width,
        density=density,
        precision=precision,
        preset=preset,
        resolution=resolution,
        roi=read_roi(roi),
        mask=one_file(mask, "the mask") if mask else None,
        spaces=tuple(space or ()),
        seed=seed,
        alpha=alpha,
        window=read_window(window),
        pictures=pictures,
    )
    presets.check(plan)
    options.list_skipped(list_skipped)
    images = options.open_data(data, every, fps, for_fit=True)
    if url:
        from oodflow_cli.server import connected, follow, paths

        with connected(url, api_key) as client:
            job = client.fit(paths(data) or [], name=name, every=every, fps=fps, promote=promote, **asdict(plan))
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
    list_skipped: options.ListSkippedOption = False,
    seed: options.SeedOption = 0,
    promote: options.PromoteOption = True,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Make a new version with the same models, and reference statistics from these normal images."""
    name = check_new_name(name or parse(detector)[0])
    options.list_skipped(list_skipped)
    images, target = options.open_data(data, every, fps, for_fit=True), saving.writable(store)
    with showing_progress() as progress:
        renewed = options.load(detector, store, device).calibrate(images, seed=seed, progress=progress)
    saving.save(target, renewed, name, promote, saving.calibration_notes)
