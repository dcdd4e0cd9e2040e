"""`oodflow detectors`, `promote` and `delete`."""

from oodflow.errors import OodflowError
from oodflow_cli import options
from oodflow_cli.terminal import note, table


def detectors(store: options.StoreOption = None) -> None:
    """List every version of every detector. A star marks the current one."""
    from oodflow.storage.catalogue import Catalogue

    opened, rows = Catalogue(store), [["detector", "", "spaces", "alpha", "calibration images", "created (UTC)"]]
    for name in opened.names():
        try:
            current = opened.resolve(name)[1]
        except OodflowError as error:
            current = None
            note(str(error))
        for version in opened.versions(name):
            try:
                manifest = opened.open(f"{name}@{version}").record.manifest
            except OodflowError as error:  # one damaged detector must not hide the others
                note(str(error))
                continue
            star, spaces = "*" if version == current else "", ", ".join(manifest.space_names)
            figures = [f"{manifest.alpha():g}", str(manifest.images.calibration), f"{manifest.created:%Y-%m-%d %H:%M}"]
            rows.append([f"{name}@{version}", star, spaces, *figures])
    print(table(rows))


def promote(detector: options.DetectorArgument, store: options.StoreOption = None) -> None:
    """Make NAME@VERSION the current version: a roll-out or a roll-back."""
    from oodflow import Store

    Store(store).promote(detector)
    note(f"{detector} is current.")


def delete(detector: options.DetectorArgument, store: options.StoreOption = None) -> None:
    """Delete NAME@VERSION, or every version of NAME."""
    from oodflow import Store
    from oodflow_worker.jobs.store import JobStore

    opened = Store(store)
    JobStore(opened.url).require_unused(detector)
    opened.delete(detector)
    note(f"Deleted {detector}.")
