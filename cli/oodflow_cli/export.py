"""`oodflow export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from oodflow.errors import InputError
from oodflow_cli import options
from oodflow_cli.terminal import note, writing_bytes


def export(
    detector: options.DetectorArgument,
    output: Annotated[Path, Option(metavar="FILE.onnx")],
    check: Annotated[
        list[str] | None, Option(metavar="DATA", help="Compare the export with the detector on these images too.")
    ] = None,
    store: options.StoreOption = None,
) -> None:
    """Write a whole detector as one ONNX graph, from a picture to its score, p-value and heat map."""
    if output.suffix.lower() != ".onnx":
        raise InputError(f"cannot write {output}: the export is an ONNX graph, so end its name with .onnx")
    data = options.open_data(check) if check else None

    import numpy as np

    from oodflow.exporting import checking
    from oodflow.images.decode import upright_image

    images = (np.asarray(upright_image(item.read(), data.limits).convert("RGB")) for item in data) if data else ()
    with writing_bytes(output) as file:
        done = checking.export(model := options.load(detector, store, "cpu"), images)
        file.write(done.file)
    note(
        f"Wrote {model.name}@{model.version} to {output} ({len(done.file) / 2**20:.1f} MB). "
        f"Flag an image if its p_value is at most {model.manifest.alpha():g}.\n"
        f"In ONNX Runtime, the scores of {done.images} test images differ from the detector's by at most "
        f"{done.largest_difference:.2g}. The tolerance is {done.tolerance}."
    )
