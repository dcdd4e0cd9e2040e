"""Detector names. They become paths, so the rule is strict."""

import re

from oodflow.errors import InputError

DEMO = "demo"
NAME_PATTERN = r"[a-z0-9][a-z0-9_.-]{0,63}"


def is_name(name: str) -> bool:
    # Lower case only: some disks would take Shop and shop for one folder.
    return re.fullmatch(NAME_PATTERN, name) is not None


def check_name(name: str) -> str:
    if not is_name(name):
        raise InputError(
            f"{name!r} cannot name a detector: use up to 64 lower-case letters, digits, '-', '_' and '.', "
            "starting with a letter or digit"
        )
    return name


def check_new_name(name: str) -> str:
    if name == DEMO:
        raise InputError(f"{DEMO!r} is the detector that ships with oodflow: choose another name")
    return check_name(name)


def parse(detector: str) -> tuple[str, int | None]:
    """Split `name` or `name@3`."""
    name, at, version = detector.partition("@")
    if at and not re.fullmatch(r"[0-9]{1,9}", version):
        raise InputError(f"{detector!r} is not a detector: write NAME, or NAME@VERSION with a whole number")
    return name, int(version) if at else None
