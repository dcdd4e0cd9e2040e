"""`oodflow sample`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from oodflow_cli import options
from oodflow_cli.terminal import showing_progress, writing_bytes


def sample(
    detector: options.DetectorArgument,
    output: Annotated[Path, Option(metavar="FILE.png", help="The picture to write.")],
    count: Annotated[int, Option(min=1, max=1024, help="How many images to draw.")] = 64,
    contours: Annotated[
        int | None,
        Option(min=1, help="Draw walks along this many of the largest contours instead, one a row. For --density pcf."),
    ] = None,
    seed: options.DrawOption = 0,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Draw new images from a detector's flow, as one picture."""
    from oodflow.explain.image_grid import contact_sheet
    from oodflow.runtimes.training import Stage
    from oodflow.scoring.spaces import contour_images, sample_images

    with writing_bytes(output, ".png") as file, showing_progress() as progress:
        loaded = options.load(detector, store, device)
        spaces = [loaded.space(name) for name in loaded.spaces]
        if contours:
            walks = contour_images(spaces, contours, Stage("decoding", progress))
            sheet = contact_sheet(walks.reshape(-1, *walks.shape[2:]), columns=walks.shape[1])
        else:
            sheet = contact_sheet(sample_images(spaces, count, seed, Stage("sampling", progress)))
        sheet.save(file, "PNG")
