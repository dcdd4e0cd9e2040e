"""A virtual environment that has only what oodflow requires, made from this one without a download."""

import tomllib
import venv
from importlib.metadata import distribution

from packaging.requirements import Requirement

from support.processes import ROOT


def create_without_extras(home):
    """Link in the required distributions and theirs, so that the packages of the extras are truly absent."""
    venv.create(home)
    (packages,) = home.glob("lib/*/site-packages")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for name in _closure(map(Requirement, project["dependencies"])):
        installed = distribution(name)
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():  # distributions share namespace packages
                (packages / top).symlink_to(installed.locate_file(top))


def _closure(requirements):
    """The names of these distributions and of all that they require."""
    seen = set()
    waiting = list(requirements)
    while waiting:
        requirement = waiting.pop()
        for extra in ("", *requirement.extras):
            if (requirement.name, extra) in seen:
                continue
            seen.add((requirement.name, extra))
            needs = map(Requirement, distribution(requirement.name).requires or [])
            waiting += [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]
    return {name for name, _ in seen}
