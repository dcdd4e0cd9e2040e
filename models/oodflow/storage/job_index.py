"""The index of a store's unfinished jobs, through which the library knows which versions are in use.

It only saves reading every job. A job is unfinished if it has a `job.json` and no `outcome.json`, and a front end
restores any entry that is missing.
"""

import json

from oodflow.errors import ConflictError
from oodflow.storage.files import Files


def add(files: Files, job: str) -> None:
    files.write(f"active/{job}", job.encode())  # not empty, since some ways of copying drop empty files


def remove(files: Files, job: str) -> None:
    files.remove(f"active/{job}")


def listed(files: Files) -> list[str]:
    """The ids in the index. Some may have just ended, or still be uploading."""
    return files.names("active")


def require_unused(files: Files, name: str, version: int | None) -> None:
    """Refuse while an unfinished batch or lesson needs this version, or with None any version of the name."""
    for job in listed(files):
        try:
            submission = json.loads(files.read(f"jobs/{job}/job.json") or b"")
            used_name = submission["detector"]
            used_version = submission["version"]
        except (ValueError, KeyError, TypeError):  # a job that cannot be read cannot run
            continue
        uses_it = used_name == name and used_version is not None and version in (None, used_version)
        if uses_it and not files.exists(f"jobs/{job}/outcome.json"):
            raise ConflictError(f"job {job} is using {name}@{used_version}: wait for it, or cancel it")
