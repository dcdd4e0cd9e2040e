"""Which database holds the history: the one that the operator names, or else a SQLite file."""

import hashlib
import os
from pathlib import Path

import psutil
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from oodflow.errors import InputError
from oodflow.extras import import_extra

FILE_NAME = "history.sqlite"
_NETWORK_SYSTEMS = ("nfs", "cifs", "smb", "fuse", "9p", "ceph", "lustre", "gpfs", "glusterfs", "beegfs", "afs")
_LOCAL_FUSE = ("fuseblk", "fuse.fuse-overlayfs", "fuse-overlayfs")


def parse_url(text: str) -> URL:
    """The URL of `--database-url`, with its driver. No message quotes it, since it may hold a password."""
    wanted = "--database-url (OODFLOW_DATABASE_URL) must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:////PATH"
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise InputError(wanted) from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        import_extra("psycopg", "postgres")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:") and not url.host:
        return sqlite_url(Path(url.database or "").expanduser())
    raise InputError(wanted)


def sqlite_url(path: Path) -> URL:
    return URL.create("sqlite", database=str(path.absolute()))


def default_file(store: str) -> Path:
    """In the store, unless that is a bucket, a network folder or read-only. SQLite's locks need a local disk."""
    store = store.removeprefix("file://").rstrip("/")
    if "://" not in store:
        folder = Path(store).expanduser().resolve()
        store = str(folder)
        # A reader who may not write here must still find the service's file.
        if not _is_on_network(folder) and ((folder / FILE_NAME).exists() or _is_writable(folder)):
            return folder / FILE_NAME
    state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser()
    return state / "oodflow" / hashlib.sha256(os.fsencode(store)).hexdigest()[:16] / FILE_NAME


def _is_on_network(folder: Path) -> bool:
    mounts = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    system = next((mounts[each] for each in (folder, *folder.parents) if each in mounts), "")
    return system.startswith(_NETWORK_SYSTEMS) and system not in _LOCAL_FUSE


def _is_writable(folder: Path) -> bool:
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    return os.access(existing, os.W_OK)
