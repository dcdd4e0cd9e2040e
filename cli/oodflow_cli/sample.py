"""`oodflow sample`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from oodflow_cli import options
from oodflow_cli.terminal import showing_progress, writing_png


def sample(
    detector: options.DetectorArgument,
    output: Annotated[Path, Option(metavar="FILE.png")],
    count: Annotated[int, Option(min=1, max=1024)] = 64,
    seed: options.DrawOption = 0,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Draw new images from a detector's flow, as one picture."""
    from oodflow import Store
    from oodflow.images.sheets import contact_sheet

    with writing_png(output) as file, showing_progress() as progress:
        images = Store(store).load(detector, device=device).sample(count, seed=seed, progress=progress)
        contact_sheet(images).save(file, "PNG")
