"""`oodflow drift`."""

import json
from datetime import UTC, datetime

from typer import Exit

from oodflow_cli import options
from oodflow_cli.terminal import note, showing_progress


def drift(
    detector: options.DetectorArgument,
    data: options.DataArgument,
    format: options.FormatOption = options.Format.table,
    every: options.EveryOption = None,
    fps: options.FpsOption = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Tell whether images, taken together, differ from the normal ones, and how. If so, the exit status is 3."""
    images = options.open_data(data, every, fps, start, end)
    started = datetime.now(UTC)
    from oodflow.monitoring.drift import Drift
    from oodflow.set_drift import assess

    with showing_progress() as progress:
        model = options.load(detector, store, device)
        found = assess(model, images, progress)
    if found.unreadable or found.fitted_on:
        note(f"Left out: {found.unreadable} unreadable, and {found.fitted_on} that the detector was fitted on.")
    if format == options.Format.json:
        as_the_route_has_it = {
            "detector": model.name,
            "version": model.version,
            "windows_since": started.isoformat(),
            "drifting_sources": data[:1] if found.drift else [],
            "sources": {data[0]: found.model_dump(include=set(Drift.model_fields))},
        }
        print(json.dumps(found.model_dump() | as_the_route_has_it))
    elif found.drift:
        print(f"Drift: these {found.count} images differ from what {model.name}@{model.version} knows as normal.")
        print(*(f"  {shift.text} ({shift.signal})" for shift in found.moved), sep="\n")
    else:
        print(f"No drift: these {found.count} images are like those that {model.name}@{model.version} knows.")
    if found.drift:
        raise Exit(options.FOUND_SOMETHING)
