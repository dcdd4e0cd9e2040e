"""`oodflow fit` and `oodflow calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from oodflow.plan import DensityName, Plan, Precision, PresetName, Recipe, read_roi
from oodflow.storage.names import check_new_name, parse
from oodflow_cli import options
from oodflow_cli.terminal import note, showing_progress

if TYPE_CHECKING:
    from oodflow.model import Model
    from oodflow.storage.catalogue import Catalogue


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
    space: Annotated[
        list[str] | None,
        Option(
            help="pixel-ae, dinov2, resnet18, hf:ORG/MODEL, hf:FOLDER, pixels, efficientnet or perceptual-ae; may be "
            "repeated. [default: the preset's]"
        ),
    ] = None,
    recipe: Annotated[Recipe, Option(help="`paper` is for research, and needs a GPU at full size.")] = "fast",
    density: Annotated[DensityName, Option(help="`pcf` needs no ODE, and shows how the images vary.")] = "cfm",
    precision: Annotated[
        Precision, Option(help="Of the dinov2 and hf: spaces. int8 is the fastest on a CPU; float32 is repeatable.")
    ] = "float32",
    epochs: Annotated[
        int | None, Option(min=1, help="The most that the autoencoder may train, and the paper recipe's flow.")
    ] = None,
    width: Annotated[int | None, Option(help="Of the paper recipe's network. [default: the paper's]")] = None,
    seed: options.SeedOption = 0,
    promote: options.PromoteOption = True,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Learn what is normal from at least 50 unlabelled images. Run again, an interrupted fit resumes."""
    check_new_name(name)
    from oodflow.fitting import presets
    from oodflow.images.data import one_file

    plan = Plan(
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
    )
    presets.check(plan)
    images, target = options.open_data(data), _writable(store)
    from oodflow.model import Model

    with showing_progress() as progress:
        model = Model.fit(images, plan, device, progress, target.checkpoints)
    _save(target, model, name, promote)


def calibrate(
    detector: options.DetectorArgument,
    data: options.DataArgument,
    name: Annotated[str | None, Option(help="Store the result under another name.")] = None,
    seed: options.SeedOption = 0,
    promote: options.PromoteOption = True,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Make a new version with the same models, and reference statistics from these normal images."""
    name = check_new_name(name or parse(detector)[0])
    images, target = options.open_data(data), _writable(store)
    with showing_progress() as progress:
        renewed = options.load(detector, store, device).calibrated(images, seed, progress)
    _save(target, renewed, name, promote)


def _writable(url: str | None) -> "Catalogue":
    """Found out now, and not after the fit."""
    from oodflow.storage.catalogue import Catalogue

    store = Catalogue(url)
    store.check_writable()
    return store


def _save(store: "Catalogue", model: "Model", name: str, promote: bool) -> None:
    from oodflow.verdicts.conformal import USUAL_ALPHA

    version = model.save(store, name, promote)
    manifest = model.manifest
    images, (low, high) = manifest.images, manifest.false_alarm_interval
    note(
        f"Of {images.given} images: {images.training} for training, {images.validation} for validation, "
        f"{images.calibration} for calibration."
    )
    left_out = {
        "unreadable": images.unreadable,
        "beyond the sample": images.given - images.unreadable - images.known - images.sampled,
        "exact duplicates": images.duplicates,
        "near-copies of the file before": images.repeats,
        "that the models were fitted on": images.known,
        "files that are not images": images.skipped,
    }
    if any(left_out.values()):
        note("Left out: " + ", ".join(f"{count} {why}" for why, count in left_out.items() if count) + ".")
    for error in images.errors:
        note(f"  {error}")
    if (view := manifest.view).resolution:
        note(
            "It searches {} x {} pixels at a resolution of {}, ".format(*view.region_size, view.resolution)
            + f"and can hope to see flaws from about {view.smallest_flaw} pixels across."
        )
    note(f"At alpha {manifest.alpha():g}, expect {low:.2%} to {high:.2%} of normal images to be flagged.")
    if manifest.alpha() > USUAL_ALPHA:
        note(f"That is the smallest alpha that these images allow; 300 different ones reach {USUAL_ALPHA}.")
    note("The strangest that it was given; remove any that are not normal, and run this again:")
    for file in manifest.strangest:
        note(f"  {file.score:8.1f}  {file.filename}")
    if store.resolve(name)[1] != version:
        note(f"To put it to use: oodflow promote {name}@{version}")
    print(f"{name}@{version}")
