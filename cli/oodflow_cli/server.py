"""What the commands with `--url` share."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from oodflow.errors import InputError, OodflowError
from oodflow.inputs.sources import fragments, lists
from oodflow_cli import saving
from oodflow_cli.terminal import Notes, note, printable, showing_progress
from oodflow_client import Client, ClientError, Job, ProblemError, UnreachableError
from oodflow_worker.settings import LimitSettings

_PATIENCE_SECONDS = 120


@contextmanager
def connected(url: str, api_key: str | None, patience: float = _PATIENCE_SECONDS) -> Iterator[Client]:
    """A client whose notes go to standard error, and whose errors become the command's."""
    log = logging.getLogger("oodflow_client")
    log.setLevel(logging.INFO)
    log.handlers = [Notes()]
    try:
        with Client(url, api_key, patience=patience, anonymise_dicom=_without_header) as client:
            yield client
    except ClientError as error:
        hint = ": check --url, and that the server runs" if isinstance(error, UnreachableError) else ""
        if isinstance(error, ProblemError) and error.status in (401, 403):
            hint = " (here: --api-key)"
        raise OodflowError(f"{error}{hint}") from error


def _without_header(dicom: IO[bytes]) -> bytes:
    """A DICOM file with only what describes its pixels. One that cannot be read is sent empty."""
    from oodflow.inputs.decode import open_multiframe

    try:
        stripped = open_multiframe(dicom, LimitSettings().image_limits).file
    except InputError as error:
        note(f"{printable(str(getattr(dicom, 'name', 'A DICOM file')))} is not sent: {error}")
        return b""
    stripped.seek(0)
    return stripped.read()


def paths(data: list[str] | None) -> list[str | tuple[str, bytes]] | None:
    """What to upload. A server reads no path, so lists are opened here, and a named frame is cut out of its file."""
    from oodflow.inputs.data import one_file

    found: list[str] = []
    for path in data or ():
        found += [lists.locate(line, path) for line in lists.lines(path)] if lists.is_list(path) else [path]
    return [(path, one_file(path, path)) if fragments.split(path) else path for path in found] or None


def follow(client: Client, job: Job, name: str, notes: saving.Telling) -> None:
    """Wait until a job has made its version, and then describe that as a local one is described."""
    note(f"The server has it as job {job.id}, which goes on if this command is stopped.")
    with showing_progress() as show:
        job = client.wait(
            job, progress=lambda now: show(now.progress.stage or now.status, now.progress.done, now.progress.total)
        )
    if job.summary and job.summary.get("note"):
        note(job.summary["note"])
    made = client.detector(f"{name}@{job.version}")
    saving.tell(name, made.version, made.current_version, notes(saving.Facts.described(made.to_dict())))
