"""`oodflow fit` and `oodflow calibrate`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from oodflow.plan import DensityName, Plan, Precision, Recipe
from oodflow.spaces.names import check_spaces
from oodflow.storage.names import check_new_name, parse
from oodflow_cli import options
from oodflow_cli.terminal import note, showing_progress

if TYPE_CHECKING:
    from oodflow import Detector, Store


def fit(
    data: options.DataArgument,
    name: Annotated[str, Option(help="An existing name gets a new version.")],
    space: Annotated[
        list[str] | None,
        Option(
            help="pixel-ae, dinov2, hf:ORG/MODEL, hf:FOLDER, pixels, efficientnet or perceptual-ae; may be repeated. "
            "[default: pixel-ae and dinov2]"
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
    spaces = check_spaces(space, Plan(recipe, epochs, width, density, precision))
    images, target = options.open_data(data), _writable(store)
    from oodflow import Detector

    with showing_progress() as progress:
        detector = Detector.fit(
            images,
            spaces=spaces,
            recipe=recipe,
            density=density,
            precision=precision,
            epochs=epochs,
            width=width,
            seed=seed,
            device=device,
            progress=progress,
            checkpoints=target._checkpoints,
        )
    _save(target, detector, name, promote)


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
        renewed = target.load(detector, device=device).calibrate(images, seed=seed, progress=progress)
    _save(target, renewed, name, promote)


def _writable(url: str | None) -> "Store":
    """Found out now, and not after the fit."""
    from oodflow import Store

    store = Store(url)
    store._check_writable()
    return store


def _save(store: "Store", detector: "Detector", name: str, promote: bool) -> None:
    from oodflow.scoring.conformal import USUAL_ALPHA

    version = store.save(detector, name, promote=promote)
    manifest = detector._record.manifest
    images, (low, high) = manifest.images, detector.false_alarm_interval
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
    note(f"At alpha {detector.alpha:g}, expect {low:.2%} to {high:.2%} of normal images to be flagged.")
    if detector.alpha > USUAL_ALPHA:
        note(f"That is the smallest alpha that these images allow; 300 different ones reach {USUAL_ALPHA}.")
    note("The strangest that it was given; remove any that are not normal, and run this again:")
    for file in manifest.strangest:
        note(f"  {file.score:8.1f}  {file.filename}")
    if store.resolve(name)[1] != version:
        note(f"To put it to use: oodflow promote {name}@{version}")
    print(f"{name}@{version}")
