"""`oodflow export` and `oodflow import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from oodflow.errors import InputError
from oodflow.extras import import_extra
from oodflow.storage.names import check_new_name
from oodflow_cli import options, saving
from oodflow_cli.terminal import note, writing_bytes

if TYPE_CHECKING:
    from oodflow.detector import Detector
    from oodflow.inputs.data import Data


def export(
    detector: options.DetectorArgument,
    output: Annotated[Path, Option(metavar="FILE.oodflow|FILE.onnx", help="The suffix chooses the kind of file.")],
    check: Annotated[
        list[str] | None, Option(metavar="DATA", help="Compare an ONNX graph with the detector on these images too.")
    ] = None,
    pictures: Annotated[
        bool, Option("--pictures", help="Put the pictures that the detector keeps into a .oodflow file too.")
    ] = False,
    store: options.StoreOption = None,
) -> None:
    """Write a detector with all its weights: as one file for `import`, or as one ONNX graph."""
    as_graph = output.suffix.lower() == ".onnx"
    if check and not as_graph:
        raise InputError("--check is for an ONNX graph. A .oodflow file holds the detector itself")
    if pictures and as_graph:
        raise InputError("--pictures is for a .oodflow file. An ONNX graph holds none")
    data = options.open_data(check) if check else None
    with writing_bytes(output, ".oodflow", ".onnx") as file:
        model = options.load(detector, store, "cpu")
        content, remarks = _graph(model, data) if as_graph else (model.packed(pictures), [])
        file.write(content)
    for line in (f"Wrote {model.name}@{model.version} to {output} ({len(content) / 2**20:.1f} MB).", *remarks):
        note(line)


def import_(
    file: Annotated[Path, Argument(metavar="FILE.oodflow", help="What `export` wrote.")],
    name: Annotated[str | None, Option(help="An existing name gets a new version. [default: the one it had]")] = None,
    promote: options.PromoteOption = True,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Store an exported detector as a new version, once it has reproduced its test scores. It needs no hub."""
    name = name and check_new_name(name)
    from oodflow.detector import Detector

    model = Detector.load(file, device=device)
    name = check_new_name(name or model.name or file.stem.lower())
    saving.save(saving.writable(store), model, name, promote, saving.import_notes)


def _graph(model: "Detector", data: "Data | None") -> tuple[bytes, list[str]]:
    checking = import_extra("oodflow.exporting.checking", "onnx")
    done = checking.export(model, (item.read() for item in data) if data else ())
    threshold = model.manifest.threshold
    rule = f"p_value is at most {model.alpha:g}" if threshold is None else f"score is above {threshold:g}"
    return done.file, [
        f"Flag an image if its {rule}.",
        f"In ONNX Runtime, the scores of {done.images} test images differ from the detector's by at most "
        f"{done.largest_difference:.2g}. The tolerance is {done.tolerance}.",
    ]
