"""`oodflow detectors`, `promote` and `delete`."""

from collections.abc import Iterator
from datetime import datetime

from oodflow.errors import OodflowError
from oodflow_cli import options
from oodflow_cli.terminal import note, table


def detectors(
    url: options.UrlOption = None, api_key: options.AdminKeyOption = None, store: options.StoreOption = None
) -> None:
    """List every version of every detector. A star marks the current one."""
    heading = ["detector", "", "spaces", "alpha", "calibration images", "created (UTC)"]
    print(table([heading, *(_served(url, api_key) if url else _stored(store))]))


def promote(
    detector: options.DetectorArgument,
    url: options.UrlOption = None,
    api_key: options.AdminKeyOption = None,
    store: options.StoreOption = None,
) -> None:
    """Make NAME@VERSION the current version: a roll-out or a roll-back."""
    if url:
        from oodflow_cli.server import connected

        with connected(url, api_key) as client:
            client.promote(detector)
    else:
        from oodflow import Store

        Store(store).promote(detector)
    note(f"{detector} is current.")


def delete(
    detector: options.DetectorArgument,
    url: options.UrlOption = None,
    api_key: options.AdminKeyOption = None,
    store: options.StoreOption = None,
) -> None:
    """Delete NAME@VERSION, or every version of NAME."""
    if url:
        from oodflow_cli.server import connected

        with connected(url, api_key) as client:
            client.delete(detector)
    else:
        from oodflow import Store

        Store(store).delete(detector)
    note(f"Deleted {detector}.")


def _stored(store: str | None) -> Iterator[list[str]]:
    from oodflow.store import Store

    opened = Store(store)
    for name in opened.names():
        try:
            current = opened.resolve(name)[1]
        except OodflowError as error:
            current = None
            note(str(error))
        for version in opened.versions(name):
            detector = f"{name}@{version}"
            try:
                own = opened.open(detector).record.manifest
            except OodflowError as error:  # one damaged detector must not hide the others
                note(str(error))
                continue
            yield _row(detector, version == current, own.space_names, own.alpha(), own.images.calibration, own.created)


def _served(url: str, api_key: str | None) -> Iterator[list[str]]:
    from oodflow_cli.server import connected
    from oodflow_client import ProblemError

    with connected(url, api_key, patience=0) as client:
        for detector in [f"{each.name}@{version}" for each in client.detectors() for version in each.versions]:
            try:
                own = client.detector(detector)
            except ProblemError as error:
                note(error.detail)
                continue
            count = own.to_dict()["images"]["calibration"]
            yield _row(detector, own.version == own.current_version, own.spaces, own.alpha, count, own.created)


def _row(detector: str, current: bool, spaces: list[str], alpha: float, count: int, created: datetime) -> list[str]:
    return [detector, "*" * current, ", ".join(spaces), f"{alpha:g}", str(count), f"{created:%Y-%m-%d %H:%M}"]
